# @package algo
steps: 4096

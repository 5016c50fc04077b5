# @package algo
steps: 8000

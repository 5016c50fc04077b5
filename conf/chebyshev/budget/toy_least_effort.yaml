# @package algo
guesses: 1

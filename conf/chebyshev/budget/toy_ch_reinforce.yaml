# @package algo
episodes: 2
selection_episodes: 5

"""A third study: how much does exploring cost a ten-armed bandit?"""

# @package _global_
# Seeds from 1,000,000 on, in `cohorts` cohorts of the size that the protocol plans.
seed: fresh

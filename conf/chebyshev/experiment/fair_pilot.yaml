# @package _global_
# The tuning for fair.protocol.yaml: the same 50 settings, seeds and steps for both methods. Fixed before it ran:
# - each method takes, in each environment, the setting with the highest mean of grid_mean_return over these seeds;
# - the protocol compares the means over fresh seeds by a paired t-test, and the best of 20 (Mountain Car) or 30 (Pendulum);
# - its seeds are what `replab power` asks for a difference of 0.5 on Mountain Car or of 2 on Pendulum, whichever is
#   more, and from 60 to 300.
# The largest delta_std and the two largest learning rates came after a first look, in which the best lay on the edge.
sweep:
  - >-
    env=mountaincar 'seed=range(2000000,2000020)' algo=ch_ars,mlp_ars algo.normalise=bounds,running
    algo.delta_std=0.03,0.1,0.3,1,3 algo.learning_rate=0.006,0.018,0.054,0.162,0.486
  - >-
    env=pendulum 'seed=range(2000000,2000010)' algo=ch_ars,mlp_ars algo.normalise=bounds,running
    algo.delta_std=0.03,0.1,0.3,1,3 algo.learning_rate=0.006,0.018,0.054,0.162,0.486

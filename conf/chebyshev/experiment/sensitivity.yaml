# @package _global_
# What our assumptions, and rounding, do to the selected result. Exploratory.
report: true
sweep:
  - env=mountaincar,pendulum algo=zoo_ars
  - algo=ch_ppo seed=fresh cohorts=10 algo.initial_log_sigma=0,0.25,1,2
  - algo=ch_ppo seed=fresh cohorts=10 algo.n_epochs=5,10
  # A guess: the defaults of the authors' model builder. Whether their run used them is not known.
  - algo=ch_ppo seed=fresh cohorts=10 algo.n_steps=1024 algo.batch_size=64 algo.n_epochs=1
  - env=pendulum algo=ch_ars algo.initial_scale=0.999995,0.999996,0.999997,0.999998,0.999999
  - env=pendulum algo=ch_ars algo.initial_scale=1.000001,1.000002,1.000003,1.000004,1.000005

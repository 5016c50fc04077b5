# @package _global_
# Each whole protocol again on fresh cohorts, with the baselines to beat. Exploratory.
report: true
sweep:
  - env=mountaincar,pendulum algo=zoo_ars
  - algo=ch_ars,ch_ppo,ch_reinforce seed=fresh
  - env=pendulum algo=ch_ars seed=fresh

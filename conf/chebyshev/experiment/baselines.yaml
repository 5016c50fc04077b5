# @package _global_
# CH-6-ARS beside every checkpoint that the Zoo has for Pendulum. SAC, TQC and PPO are exploratory.
report: true
sweep:
  - env=pendulum algo=ch_ars,zoo_ars,zoo_sac,zoo_tqc,zoo_ppo

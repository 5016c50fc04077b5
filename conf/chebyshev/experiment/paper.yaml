# @package _global_
# Every planned unit of the five claims.
report: true
sweep:
  - algo=least_effort,analytic,zoo_ars,zoo_ppo,zoo_sac,ch_ars,ch_ppo,ch_reinforce
  - env=pendulum algo=zoo_ars,zoo_ars_corrected,ch_ars

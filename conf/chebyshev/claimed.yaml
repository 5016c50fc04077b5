# The values that the verdicts are measured against. They are comparators only, and nothing is fitted to them.
# Each is [value, claim_source, paper_version].
analytic_return: [99.39, authors_notebooks, v4]
zoo_ars_return: [96.67, authors_notebooks, v4]
zoo_sac_return: [94.61, authors_notebooks, v4]
zoo_ppo_return: [93.91, authors_notebooks, v4]
ch_ars_return: [98.95, authors_notebooks, v4]
ch_reinforce_return: [98.62, authors_notebooks, v4]
ch_ppo_return: [98.0954, authors_notebooks, v4]
pendulum_ch_ars_return: [-150.8, paper, v4]
pendulum_zoo_ars_return: [-218.3, paper, v4]

ch_ars_regret: [0.44, paper, v4]
ch_ars_regret_stale: [0.65, challenge, stale]
ch_ars_improvement: [6.18, paper, v4]
ch_ars_improvement_stale: [4.18, challenge, stale]
ch_ars_parameters: [16, paper, v4]
parameter_reduction: [277, paper, v4]
parameter_reduction_stale: [268, judge, stale]

question: With the same tuning, does a Chebyshev polynomial beat a small network?
seeds: range(5000000,5000100)
tasks: {env: [mountaincar, pendulum]}
free: [engine]
budgets: [env.starts, algo.steps]

arms:
  polynomial: {algo: ch_ars}
  network: {algo: mlp_ars}

# The grid of experiment=fair_pilot had its winners from 0.1 to 3 in delta_std, and from 0.018 to 0.054 in learning_rate.
# These intervals reach at least six times further on each side.
tuning:
  seeds: range(4000000,4000004)
  trials: 64
  metric: grid_mean_return
  better: higher
  spaces:
    polynomial: &space
      algo.delta_std: tag(log, interval(0.01, 30))
      algo.learning_rate: tag(log, interval(0.003, 1))
      algo.normalise: choice(bounds, running)
    network: *space

assumptions:
  network:
    - The network has one layer of 16 ReLU units, as the Zoo's ARS has. Its shape was not tuned, nor was the degree.

correction: holm
claims:
  - name: overall
    statement: Over both tasks, a polynomial is more likely to beat a network than to lose to it.
    test: improvement
    <<: &polynomial_wins {metric: grid_mean_return, treated: polynomial, control: network, better: higher, alpha: 0.05}
  - name: car_mean
    statement: On Mountain Car, the polynomial has the higher mean return.
    test: paired_t
    task: mountaincar
    <<: *polynomial_wins
  - name: pendulum_mean
    statement: On Pendulum, the polynomial has the higher mean return.
    test: paired_t
    task: pendulum
    <<: *polynomial_wins

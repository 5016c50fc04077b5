# The settings are the winners of experiment=fair_pilot, whose file has the rules that were fixed before it ran.
question: Does a Chebyshev polynomial beat a small network that has the same algorithm, budget, tuning and selection?
# replab power asked for 27 pairs on Mountain Car and 86,965 on Pendulum, where some networks fail. The pilot's cap is 300.
seeds:
  means: range(3000000,3000300)
  twenty: range(3001000,3001020)
  thirty: range(3002000,3002030)
free: [engine]
budgets: [env.starts, algo.steps]

arms:
  car_polynomial: {algo: ch_ars, algo.normalise: bounds, algo.delta_std: 0.3, algo.learning_rate: 0.018}
  car_network: {algo: mlp_ars, algo.normalise: running, algo.delta_std: 0.3, algo.learning_rate: 0.054}
  pendulum_polynomial: {env: pendulum, algo: ch_ars, algo.normalise: running, algo.delta_std: 3.0, algo.learning_rate: 0.054}
  pendulum_network: {env: pendulum, algo: mlp_ars, algo.normalise: running, algo.delta_std: 0.1, algo.learning_rate: 0.054}

assumptions:
  car_network: &network
    - The network has one layer of 16 ReLU units, as the Zoo's ARS has. Its shape was not tuned, nor was the degree.
  pendulum_network: *network

endpoints:
  car_polynomial: {arm: car_polynomial, metric: grid_mean_return, over: best, cohort: twenty}
  car_network: {arm: car_network, metric: grid_mean_return, over: best, cohort: twenty}
  pendulum_polynomial: {arm: pendulum_polynomial, metric: grid_mean_return, over: best, cohort: thirty}
  pendulum_network: {arm: pendulum_network, metric: grid_mean_return, over: best, cohort: thirty}

claims:
  - name: car_mean
    statement: On Mountain Car, the polynomial has the higher mean return over seeds.
    <<: &means {test: paired_t, metric: grid_mean_return, better: higher, alpha: 0.05, cohort: means}
    treated: car_polynomial
    control: car_network
  - name: car_best
    statement: On Mountain Car, the best of 20 polynomials beats the best of 20 networks.
    test: ordering
    order: [car_polynomial, car_network]
  - name: pendulum_mean
    statement: On Pendulum, the polynomial has the higher mean return over seeds.
    <<: *means
    treated: pendulum_polynomial
    control: pendulum_network
  - name: pendulum_best
    statement: On Pendulum, the best of 30 polynomials beats the best of 30 networks.
    test: ordering
    order: [pendulum_polynomial, pendulum_network]

# @package _global_
# The 30 settings with normalised actions that the authors tried for CH-ARS on Pendulum. Exploratory.
# Add seed=fresh cohorts=1 to repeat them on 30 other seeds.
report: true
sweep:
  - env=pendulum degree=3 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=4 algo.n_top=1
  - env=pendulum degree=3 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=4 algo.n_top=2
  - env=pendulum degree=3 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=4 algo.n_top=3
  - env=pendulum degree=3 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=4 algo.n_top=4
  - env=pendulum degree=3 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=5 algo.n_top=5
  - env=pendulum degree=3 algo.steps=2000000 algo.learning_rate=0.03 algo.delta_std=0.1 algo.n_delta=4 algo.n_top=4
  - env=pendulum degree=3 algo.steps=2000000 algo.learning_rate=0.005 algo.delta_std=0.1 algo.n_delta=4 algo.n_top=4
  - env=pendulum degree=4 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=4 algo.n_top=4
  - env=pendulum degree=6 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=4 algo.n_top=4
  - env=pendulum degree=3 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.05 algo.n_delta=4 algo.n_top=4
  - env=pendulum degree=6 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.05 algo.n_delta=4 algo.n_top=4
  - env=pendulum degree=6 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.05 algo.n_delta=8 algo.n_top=4
  - env=pendulum degree=6 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=8 algo.n_top=4
  - env=pendulum degree=6 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=8 algo.n_top=8
  - env=pendulum degree=3 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.05 algo.n_delta=8 algo.n_top=4
  - env=pendulum degree=3 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=8 algo.n_top=4
  - env=pendulum degree=3 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=8 algo.n_top=8
  - env=pendulum degree=6 algo.steps=2000000 algo.learning_rate=0.03 algo.delta_std=0.1 algo.n_delta=8 algo.n_top=8
  - env=pendulum degree=6 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=12 algo.n_top=12
  - env=pendulum degree=6 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.15 algo.n_delta=8 algo.n_top=8
  - env=pendulum degree=8 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=8 algo.n_top=8
  - env=pendulum degree=8 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=12 algo.n_top=12
  - env=pendulum degree=8 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.15 algo.n_delta=8 algo.n_top=8
  - env=pendulum degree=3 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.15 algo.n_delta=4 algo.n_top=4
  - env=pendulum degree=3 algo.steps=1500000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=4 algo.n_top=4
  - env=pendulum degree=6 algo.steps=1500000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=8 algo.n_top=8
  - env=pendulum degree=6 algo.steps=3000000 algo.learning_rate=0.018 algo.delta_std=0.1 algo.n_delta=8 algo.n_top=8
  - env=pendulum degree=6 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.2 algo.n_delta=8 algo.n_top=8
  - env=pendulum degree=6 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.3 algo.n_delta=8 algo.n_top=8
  - env=pendulum degree=6 algo.steps=2000000 algo.learning_rate=0.018 algo.delta_std=0.5 algo.n_delta=8 algo.n_top=8

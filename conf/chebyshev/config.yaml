# chebyshev.lock.json holds the locked settings. A unit whose settings differ from them is exploratory.
defaults:
  - chebyshev_schema
  - _self_
  - env: mountaincar
  - algo: ch_ars
  - degree: protocol
  - optional protocol: ${env}_${algo}
  - seed: range
  - engine: fast
  - hardware: cpu
  - profile: full
  - optional budget: ${profile}_${algo}
  - experiment: null
  - override hydra/help: replab

planned_seeds: ${env.seeds}
cohorts: ${env.cohorts} # how many fresh cohorts seed=fresh stands for

baselines:
  dir: null # a folder that holds the Zoo's checkpoints; without one they are downloaded

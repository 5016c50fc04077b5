# The claimed values are comparators only, and nothing is fitted to them. docs/assumptions.md explains the rules.
question: Do Chebyshev polynomials of a few coefficients control Mountain Car and Pendulum as well as their paper says?
seeds: {paper: range}
free: [engine]
budgets: [env.starts, algo.steps, algo.episodes, algo.selection_episodes, algo.guesses]
hardware:
  name: a Hugging Face T4 job
  observed: {hf_job: true, gpu: T4}

arms:
  mountaincar/analytic: {algo: analytic}
  mountaincar/least_effort: {algo: least_effort}
  mountaincar/zoo_ars: {algo: zoo_ars}
  mountaincar/zoo_ppo: {algo: zoo_ppo}
  mountaincar/zoo_sac: {algo: zoo_sac}
  mountaincar/ch_ars: {algo: ch_ars}
  mountaincar/ch_ppo: {algo: ch_ppo}
  mountaincar/ch_reinforce: {algo: ch_reinforce}
  pendulum/zoo_ars: {env: pendulum, algo: zoo_ars}
  pendulum/zoo_ars_corrected: {env: pendulum, algo: zoo_ars_corrected}
  pendulum/ch_ars: {env: pendulum, algo: ch_ars}

assumptions:
  mountaincar/ch_ars: &ars
    - Initial coefficients are uniform in ±0.001, from Python's generator. This was inferred.
  pendulum/ch_ars: *ars
  mountaincar/ch_ppo:
    - Mean and value start as for ARS, and log σ as the constant 0.25. The result depends heavily on that constant.
    - Stable-Baselines3's defaults apply where the spec is silent.
  mountaincar/ch_reinforce:
    - The authors' runs were unseeded; we use the seeds 0, 123, …, 2337.
    - Every policy's 50 selection episodes start from the same seeded draws.
  mountaincar/least_effort:
    - The spec sets no threshold for the theorem, so its tolerance of 0.05 in return is applied.

endpoints:
  analytic: {arm: mountaincar/analytic, metric: grid_mean_return}
  analytic_lowest: {arm: mountaincar/analytic, metric: grid_min_return}
  analytic_highest: {arm: mountaincar/analytic, metric: grid_max_return}
  zoo_ars: {arm: mountaincar/zoo_ars, metric: grid_mean_return}
  zoo_sac: {arm: mountaincar/zoo_sac, metric: grid_mean_return}
  zoo_ppo: {arm: mountaincar/zoo_ppo, metric: grid_mean_return}
  ch_ars: {arm: mountaincar/ch_ars, metric: grid_mean_return, over: best}
  ch_ppo: {arm: mountaincar/ch_ppo, metric: grid_mean_return, over: best}
  ch_reinforce: {arm: mountaincar/ch_reinforce, metric: grid_mean_return, over: best, select_by: selection_mean_return}
  pendulum_ch_ars: {arm: pendulum/ch_ars, metric: grid_mean_return, over: best}
  pendulum_zoo_ars: {arm: pendulum/zoo_ars, metric: grid_mean_return}
  coefficients: {arm: mountaincar/ch_ars, metric: acting_parameters}
  zoo_ars_parameters: {arm: mountaincar/zoo_ars, metric: acting_parameters}
  free_control: {arm: mountaincar/least_effort, file: audit.csv, metric: best_return}
  best_law: {arm: mountaincar/least_effort, file: audit.csv, metric: searched_return}

claims:
  - name: theorem_consequence
    <<: &theorem
      group: 1. On Mountain Car, the cheapest push is in proportion to the car's velocity (Theorem 2.4).
      claim_source: paper
      paper_version: v4
    statement: A freely optimised control gains no return over that law.
    test: at_most
    measure: free_control - best_law
    value: 0.0
    tolerance: 0.05
  - name: theorem_proof
    <<: *theorem
    statement: The paper's argument proves that no control is cheaper.
    test: unverified
    reason: "The paper's text was not at hand. Cauchy-Schwarz alone proves less than this: see docs/theorem.md."
  - name: theorem_priority
    <<: *theorem
    statement: Nobody had found this solution before.
    test: unverified
    reason: No simulation can show priority.

  - name: analytic_return
    <<:
      - &analytic
        group: 2. The analytic policy, a formula built on that law, beats three trained neural networks.
        claim_source: authors_notebooks
        paper_version: v4
      - &spec {test: within, tolerance: 0.05, better: higher}
    statement: Its mean return, or score, is as claimed.
    measure: analytic
    value: 99.39
    also: [{test: ordering, order: [analytic, zoo_ars, zoo_sac, zoo_ppo]}]
  - name: analytic_range
    <<: [*analytic, *spec]
    claim_source: second_hand
    paper_version: earlier
    statement: Its lowest and highest returns are as claimed.
    measure: analytic_lowest
    value: 99.15
    also: [{<<: *spec, measure: analytic_highest, value: 99.52}]
    assumptions:
      - The range is second-hand, from a public summary of an earlier version of the paper (zhaoyang97/Paper-Notes-en).
      - It was entered after our own range was known, under the spec's tolerance.
  - name: zoo_ars_margin
    <<: [&derived {claim_source: derived_from_returns}, *analytic, *spec]
    statement: It leads the network trained by ARS by the claimed margin.
    measure: analytic - zoo_ars
    value: 2.72
    also: [{<<: *spec, measure: zoo_ars, value: 96.67}]
  - name: zoo_sac_margin
    <<: [*derived, *analytic, *spec]
    statement: It leads the network trained by SAC by the claimed margin.
    measure: analytic - zoo_sac
    value: 4.78
    also: [{<<: *spec, measure: zoo_sac, value: 94.61}]
  - name: zoo_ppo_margin
    <<: [*derived, *analytic, *spec]
    statement: It leads the network trained by PPO by the claimed margin.
    measure: analytic - zoo_ppo
    value: 5.48
    also: [{<<: *spec, measure: zoo_ppo, value: 93.91}]

  - name: ch_ars_return
    <<:
      - &ars_claim
        group: 3. A polynomial trained by random search (ARS) comes close to it, with far fewer parameters than a network.
        claim_source: paper
        paper_version: v4
      - *spec
    claim_source: authors_notebooks
    statement: The best of its training runs has the claimed mean return.
    measure: ch_ars
    value: 98.95
    also: [{test: ordering, order: [analytic, ch_ars, zoo_ars]}]
  - &regret
    name: ch_ars_regret
    <<: [*ars_claim, *spec]
    statement: Its regret, the return lost against the analytic policy, is as claimed.
    measure: analytic - ch_ars
    better: lower
    value: 0.44
  - name: ch_ars_regret_stale
    <<: [&stale {claim_source: challenge, paper_version: stale, superseded: true}, *regret]
    value: 0.65
  - &improvement
    name: ch_ars_improvement
    <<: [*ars_claim, *spec]
    statement: The network trained by ARS has the claimed multiple of that regret.
    measure: (analytic - zoo_ars) / (analytic - ch_ars)
    miss: (analytic - ch_ars) - (analytic - zoo_ars) / value
    value: 6.18
    assumptions: &ratio ["The spec has no tolerance for a ratio, so its 0.05 is applied to the regret."]
  - name: ch_ars_improvement_stale
    <<: [*stale, *improvement]
    value: 4.18
  - name: ch_ars_parameters
    <<: *ars_claim
    statement: The polynomial has the claimed number of parameters.
    test: rounds_to
    measure: coefficients
    value: 16
  - &reduction
    name: parameter_reduction
    <<: *ars_claim
    statement: A 2-64-64-1 network has the claimed multiple of its parameters.
    test: rounds_to
    measure: [4288 / coefficients, 4417 / coefficients]
    value: 277
    assumptions: ["The paper's network is taken to be 2-64-64-1: 4,288 weights, or 4,417 parameters with its biases."]
  - name: parameter_reduction_stale
    <<: [*stale, *reduction]
    claim_source: judge
    value: 268
  - name: parameter_reduction_executed
    <<: *ars_claim
    statement: The network trained by ARS, whose regret is compared, has the claimed multiple of its parameters.
    test: rounds_to
    measure: zoo_ars_parameters / coefficients
    value: 277

  - name: ch_ppo_return
    <<:
      - &gradient
        group: 4. The same polynomial learns as well as claimed by two gradient methods, PPO and REINFORCE.
        claim_source: authors_notebooks
        paper_version: v4
      - *spec
    statement: The best PPO run has the claimed mean return.
    measure: ch_ppo
    value: 98.0954
    also: [{test: ordering, order: [analytic, ch_ppo, zoo_ars]}]
  - name: ch_reinforce_return
    <<: [*gradient, *spec]
    statement: The REINFORCE run that does best in trials has the claimed mean return.
    measure: ch_reinforce
    value: 98.62
    also: [{test: ordering, order: [analytic, ch_reinforce, zoo_ars]}]
  - name: ch_ppo_improvement
    <<: [*derived, *gradient, *spec]
    statement: The network trained by ARS has the claimed multiple of the PPO polynomial's regret.
    measure: (analytic - zoo_ars) / (analytic - ch_ppo)
    miss: (analytic - ch_ppo) - (analytic - zoo_ars) / value
    value: 2.1
    assumptions: *ratio
  - name: ch_reinforce_improvement
    <<: [*derived, *gradient, *spec]
    statement: The network trained by ARS has the claimed multiple of the REINFORCE polynomial's regret.
    measure: (analytic - zoo_ars) / (analytic - ch_reinforce)
    miss: (analytic - ch_reinforce) - (analytic - zoo_ars) / value
    value: 3.53
    assumptions: *ratio
  - name: chebyshev_ordering
    <<: [*derived, *gradient]
    statement: The three ways to train the polynomial come in the claimed order.
    test: ordering
    order: [ch_ars, ch_reinforce, ch_ppo]

  - name: pendulum_ch_ars_return
    <<:
      - &pendulum
        group: 5. On Pendulum a polynomial beats a network by the claimed scores, and it works on a physical rig, the Aero 2.
        claim_source: paper
        paper_version: v4
      - *spec
    statement: The polynomial's best run has the claimed mean return.
    measure: pendulum_ch_ars
    value: -150.8
    also: &ahead [{test: ordering, order: [pendulum_ch_ars, pendulum_zoo_ars]}]
    assumptions: ["Training is chaotic: rounding alone moves the result by more than the tolerance."]
  - name: pendulum_zoo_ars_return
    <<: [*pendulum, *spec]
    statement: The network trained by ARS has the claimed mean return.
    measure: pendulum_zoo_ars
    value: -218.3
    also: *ahead
    assumptions: ["As the authors did, the first observation is not normalised."]
  - name: aero2
    <<: *pendulum
    statement: The result on the physical Aero 2 holds.
    test: unverified
    reason: It needs the hardware.

question: Does momentum help noisy gradient descent in a narrow valley?
seeds: range(100,120)
arms:
  plain: {momentum: 0.0}
  heavy: {momentum: 0.7}
claims:
  - name: momentum_helps
    statement: A momentum of 0.7 ends at a lower loss than none.
    test: paired_t
    metric: loss
    treated: heavy
    control: plain
    better: lower
    alpha: 0.05

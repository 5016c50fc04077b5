question: Does LoopDeepNorm with p=.5 help a looped transformer on bracket strings far longer than it was trained on?
seeds:
  discovery: range(0,15)
  replication: range(15,30)
arms:
  p0: {arm: p0}
  p05: {arm: p05}
free: [arithmetic]
budgets: [train.steps, validation.examples, evaluation.examples]
hardware:
  name: MPS in bfloat16
  observed: {device: mps, precision: bfloat16}
claims:
  - name: far_ood_exact_match
    group: Confirmatory endpoint
    statement: On strings of 62 to 80 brackets, the model with depth scaling (p=.5) is right more often than the one without (p=0).
    claim_source: protocol
    paper_version: locked 2026-07-21
    test: paired_t
    cohort: replication
    metric: far_exact_match
    treated: p05
    control: p0
    better: higher
    alpha: 0.05 # with 15 pairs, t > 2.1447867
    shown: t
    reported: 2.247 # the t of the original finding
    assumptions:
      - "A reconstruction: the protocol's script could not be found, so this is not the original code."
      - The task is membership, with negatives made by one swap or one flip.
      - Width 32, 2 heads, feed-forward 80, no positional encoding.
      - Weight decay 0.1, gradient clip 1, 100 warm-up steps then a cosine, and a 500-step curriculum.
      - Of checkpoints tied on validation accuracy, the earliest is selected.
      - Short Dyck words are few, so the ID validation set overlaps the training data.

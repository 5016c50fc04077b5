# The values here are the locked ones in dyck.lock.json. Changing any of them makes a unit exploratory.
defaults:
  - dyck_schema
  - _self_
  - arm: p05
  - cohort: replication
  - seed: range
  - hardware: cpu
  - profile: full
  - experiment: null
  - override hydra/help: replab

# Both arms run unless the command names one.
sweep: ["arm=p0,p05"]
report: true
arithmetic: portable # the same bits on every x86 CPU with AVX2; or released: through BLAS and oneDNN
perturbation: 0 # any other number seeds a relative change of 1e-7 in each initial weight

model:
  blocks: 2
  loops: 8 # R
  bptt_window: 8 # k: gradients flow through the last k loops
  width: 32
  heads: 2
  feed_forward: 80
  recall: add # or none: the embedding enters the first loop only
  schedule: fixed # or uniform: each training step draws its loops from 1 to R
  n_ref: max # or mean: the schedule's number of loops that LoopDeepNorm's N counts

train:
  steps: 2500
  batch_size: 128
  adamw_lr: 3e-4
  muon_lr: 0.01
  weight_decay: 0.1
  gradient_clip: 1.0
  warmup_steps: 100
  curriculum_start: 8 # the longest string at the first step
  curriculum_steps: 500 # until the whole ID range is used; 0 turns the curriculum off

validation:
  seed: 4242
  examples: 2048
  every: 50

evaluation:
  seed: 20260721 # plus the bucket's index
  examples: 2048
  buckets: # shortest and longest; training draws from id
    id: [2, 20]
    near: [22, 40]
    mid: [42, 60]
    far: [62, 80]

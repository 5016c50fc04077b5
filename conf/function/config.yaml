# The config of any @replab.study function: its dataclass, and the launcher's keys.
defaults:
  - function_schema
  - _self_
  - hardware: cpu
  - override hydra/help: replab

_target_: lightning.Trainer
accelerator: cpu
max_epochs: 15
enable_progress_bar: false
default_root_dir: ${paths.output}
logger:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  save_dir: ${paths.output}
callbacks:
  - _target_: lightning.pytorch.callbacks.ModelCheckpoint
    dirpath: ${paths.checkpoints}
    save_last: true
    enable_version_counter: false # so that a resumed run goes on writing last.ckpt

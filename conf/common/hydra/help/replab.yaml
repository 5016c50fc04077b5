app_name: ${hydra.job.name}
header: "The ${hydra.help.app_name} study. Add -m to sweep, as in: -m seed=0,123"
footer: |-
  dry_run=true shows the plan. retry=true runs failed units again.
  hydra/launcher=submitit_slurm or hydra/launcher=hf_jobs moves the sweep to a cluster.
  `replab --help` lists the commands for stored evidence, and --hydra-help the other flags.
template: |
  ${hydra.help.header}

  == Config groups (group=option) ==

  $APP_CONFIG_GROUPS

  == Config (key=value) ==

  $CONFIG
  ${hydra.help.footer}

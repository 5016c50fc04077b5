app_name: ${hydra.job.name}
header: |-
  The ${hydra.help.app_name} study. Change a setting with key=value.
  Add -m to sweep several values, as in: -m seed=0,1,2
  To resume a sweep, type its command again.
footer: |-
  == How to run (a unit is one setting with one seed) ==

  dry_run=true         show what would run, and write nothing
  workers=N            run N units at once
  threads=N            give each unit N threads (default: 1)
  retry=true           run failed units again
  code=rerun           run units again whose code or data have changed (code=keep keeps their results)
  force=true           run these units again, whatever is stored
  foreground=true      run one unit in this process and store nothing, to debug it
  share_imports=false  start a new interpreter for every unit

  If your config has a key of the same name, write the launcher's as hydra.launcher.threads=N.
  hydra/launcher=submitit_slurm or hydra/launcher=hf_jobs sends the sweep to a cluster.
  `replab --help` lists the commands for stored results, and --hydra-help lists Hydra's flags.
template: |
  ${hydra.help.header}

  == Config groups (group=option) ==

  $APP_CONFIG_GROUPS

  == Config (key=value) ==

  $CONFIG
  ${hydra.help.footer}

"""The launcher's own keys. None of them is part of a unit's identity."""

from dataclasses import dataclass, fields

CODE_CHOICES = ("check", "rerun", "keep")
WATCH_CHOICES = ("auto", "python")


@dataclass(frozen=True)
class Options:
    output_dir: str = "outputs"
    #: Attempts at once, on this machine or in each cluster job. The default is the cores divided by `threads`.
    workers: int | None = None
    #: The threads that numerical libraries may use in each unit. The default is one.
    threads: int | None = None
    #: The GPUs that each unit has to itself.
    gpus: int | None = None
    #: Attempts at once on each visible GPU. The default is one, or as many as `workers` needs.
    units_per_gpu: int | None = None
    #: Seconds after which an attempt is killed and fails.
    time_limit: float | None = None
    #: Run failed units again.
    retry: bool = False
    #: For outdated results: `check` runs them again if that is quick and otherwise stops, or else `rerun` or `keep`.
    code: str = "check"
    #: Run the sweep's units again as a new version, whatever is stored.
    force: bool = False
    #: Run one unit in this process and on this terminal, and store nothing.
    foreground: bool = False
    #: False starts a new interpreter for every unit, which then imports every library itself.
    share_imports: bool = True
    #: What sees a unit's files: `python`, or with `auto` the kernel wherever it allows that.
    watch: str = "auto"
    dry_run: bool = False
    #: Write report.html at the end. One that exists is always kept up to date.
    report: bool = False
    mlflow: bool = True


OPTION_KEYS = tuple(key.name for key in fields(Options))
#: Every study takes the launcher's keys under this prefix, also one that has a key of the same name itself.
LONG_FORM = "hydra.launcher."


@dataclass(frozen=True)
class About:
    """What a study says about its metrics and its inputs."""

    #: What groups are compared by, unless told.
    metric: str = ""
    lower_is_better: tuple[str, ...] = ()
    #: Metrics that differ between two runs of one unit, such as timings.
    varying: tuple[str, ...] = ()
    #: Paths or globs of data that replab cannot see being read, and of files that are read but are no data.
    inputs: tuple[str, ...] = ()
    not_inputs: tuple[str, ...] = ()
    #: Other places where results go. A folder that holds one is not data as a whole, though the config may name it.
    outputs: tuple[str, ...] = ()
    #: The config files that went into its jobs, from the script's folder. What they say is in each unit's identity.
    configs: tuple[str, ...] = ()
    #: For a command: the patterns that read metrics from its output. It is None for every other kind of study.
    read: tuple[str, ...] | None = None

    @property
    def is_command(self) -> bool:
        return self.read is not None

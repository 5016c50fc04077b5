"""`replab lock`."""

import argparse
from collections.abc import Iterator
from functools import partial

from replab.commands.arguments import add_command
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.protocol import Entry, arm_on_task, tasks_of
from replab.launchers.provenance.tree import Tree
from replab.launchers.registration.amendments import described_changes
from replab.launchers.registration.locking import lock, typed_name
from replab.launchers.registration.protocol import cohort_of, require_fit_for_examples, sharing_note, tests_of
from replab.launchers.terminal import say, warn
from replab.launchers.terminal.lists import abridged

WHEN = {
    True: "It comes after results existed, so the first verdicts stay.",
    False: "It comes before any result, so it replaces the rules.",
    None: "Whether results exist is unknown, because there is no evidence here (--output-dir names its folder).",
}


def add_commands(commands: argparse._SubParsersAction) -> None:
    command = add_command(commands, "lock", "record a protocol, its settings and its code, before any of it runs")
    command.add_argument(
        "study",
        help="an installed study, a study's file, or a script or module as you run it (add :function to name one)",
    )
    command.add_argument("--amend", metavar="REASON", help="record a change to a protocol that is locked already")
    command.set_defaults(run=_lock)


def _lock(args: argparse.Namespace) -> int:
    from replab.launchers.planning.arms import entry_of
    from replab.pipeline.checks.examples import known_before_a_lock
    from replab.pipeline.checks.outdated import changed_under_lock
    from replab.pipeline.checks.present import known_data
    from replab.studies.finding import planner_for  # Other commands are spared the import of Hydra.

    planner = planner_for(args.study)
    study = planner.study
    before, evidence = study.registration, Evidence(StudyFolder(args.output_dir.expanduser(), study.name))
    entry = entry_of(planner, partial(known_data, study, evidence))
    require_fit_for_examples(entry["protocol"], known_before_a_lock(Tree.of(study.source()), entry["code"], evidence))
    after = lock(study, entry, evidence, args.amend, other_inputs=changed_under_lock(study, evidence))
    entry, path = after.last, study.lock_file.resolve()
    if after == before:
        say(f"{path} holds already: nothing differs from it")
        return 0
    if before:
        say(f"Amendment {len(before.entries)} changes {abridged(described_changes(after, -1)) or 'nothing'}.")
        say(f"{WHEN[entry['results_existed']]} The next launch takes it into the evidence.")
    else:
        arms = entry["cells"].values()
        units = sum(len(seeds) for arm in arms for seeds in arm["cohorts"].values())
        tuning = sum(len(arm["trials"]) * len(arm["tuning_seeds"]) for arm in arms if "trials" in arm)
        counts = f"{len(after.protocol['arms'])} arms, {units} units" + f", {tuning} more for tuning," * bool(tuning)
        say(f"Locked {counts} and the code of {abridged(entry['code'])}.")
        say(
            f"The data under the lock: {abridged(entry['data']) or 'none is known yet, so first readings will fix it'}."
        )
    for warning in _warnings(entry):
        warn(warning)
    say(f"Commit {path}, then run it with `replab run {typed_name(study)}`.")
    return 0


def _warnings(entry: Entry) -> Iterator[str]:
    from replab.analysis.statistics import PERMUTATIONS
    from replab.analysis.statistics.sequential import nominal_levels

    protocol = entry["protocol"]
    tests = tests_of(protocol)
    if note := sharing_note(protocol):
        yield f"{note} Add `correction: holm` to correct for it."
    for rule in (rule for rule in tests if rule["test"] in ("permutation", "improvement")):
        arm = entry["cells"][arm_on_task(rule["treated"], rule.get("task", tasks_of(protocol)[0]))]
        looks = tuple(protocol.get("looks", [len(arm["cohorts"][cohort_of(protocol, rule)])]))
        levels = nominal_levels(rule["alpha"] / (len(tests) if "correction" in protocol else 1), looks, True)
        for seeds, level in zip(looks, levels, strict=True):
            smallest = max(2 * 0.5**seeds, 2 / (PERMUTATIONS + 1) if rule["test"] == "permutation" else 0)
            if smallest >= level:
                yield (
                    f"{rule.get('name', 'A further rule')} has too few seeds to reach its level of {level:.3g}: the "
                    f"smallest p of a permutation test on {seeds} seeds is {smallest:.3g}."
                )

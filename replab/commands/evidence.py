"""The `replab` commands that look after stored evidence. Each imports what it needs, so that `status` is quick."""

import argparse
from collections.abc import Callable
from pathlib import Path

from replab.commands.arguments import add_command
from replab.commands.status import print_status, print_sweeps
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.store import Evidence
from replab.launchers.evidence.verify import conflicts, problems
from replab.launchers.model.errors import EvidenceError, ReplabError, require
from replab.launchers.terminal import say, warn
from replab.launchers.tracking import location, ui
from replab.launchers.tracking.sweeps import sweeps_of
from replab.launchers.tracking.views import study_view


def status(folder: StudyFolder) -> int:
    """show planned, done, failed and missing units"""
    evidence = Evidence(folder)
    print_status(evidence)
    return _report_damage(evidence)


def list_sweeps(folder: StudyFolder) -> int:
    """show each sweep with its date, its command and the state of its units"""
    evidence = Evidence(folder)
    print_sweeps(evidence)
    return _report_damage(evidence)


def verify(folder: StudyFolder) -> int:
    """name every batch, raw file, table or report that was changed, removed or added, and conflicting results"""
    evidence = Evidence(folder)
    found = [*problems(folder, evidence), *conflicts(evidence)]
    for problem in found:
        say(problem, style="red")
    for batch in evidence.batches:
        if not batch.sealed:
            say(f"not sealed yet, so only its ended attempts were checked: {batch.folder}")
    say(f"{folder.study}: {len(folder.batch_folders())} batches checked, {len(found)} problems")
    return int(bool(found))


def report(folder: StudyFolder) -> int:
    """rebuild the tables and report.html"""
    from replab.analysis.report.publish import publish
    from replab.launchers.planning.study import installed_for

    return _report_damage(publish(folder, installed_for(Evidence(folder)), report=True))


def sync(folder: StudyFolder) -> int:
    """bring MLflow up to date, or rebuild it"""
    evidence = Evidence(folder)
    _mirror(evidence, figures=True)
    say(f"{folder.study}: MLflow is up to date")
    return _report_damage(evidence)


def _mirror(evidence: Evidence, figures: bool = False) -> str:
    from replab.pipeline import mirroring

    location.require_supported_settings()
    try:
        return mirroring.update(evidence, figures=figures)
    except Exception as error:
        rebuild = f"move {location.database(evidence.folder.output_dir)} away to have it rebuilt"
        advice = "check MLFLOW_TRACKING_URI" if location.external_uri() else rebuild
        advice = "" if isinstance(error, EvidenceError) else f"; {advice}"
        raise ReplabError(f"MLflow is not up to date ({str(error)[:300]}){advice}") from error


def collect(folder: StudyFolder, abandon: bool = False) -> int:
    """wait for cluster jobs that outlived their terminal, and take in their evidence"""
    from replab.launchers.execution.remote import submission

    if any(batch.plan.is_submission for batch in Evidence(folder).live):
        location.require_supported_settings()
    if not (orphans := submission.collect_orphans(folder, abandon)):
        say(f"{folder.study}: no job is waiting to be collected")
        return 0
    code = report(folder) | sync(folder)
    evidence = Evidence(folder)
    return code | any(evidence.to_run(plan.units, retry=True) for plan in orphans)


COMMANDS: dict[str, Callable[..., int]] = {
    "list": list_sweeps,
    **{command.__name__: command for command in (status, verify, report, sync, collect)},
}


def add_commands(commands: argparse._SubParsersAction) -> None:
    for name, function in COMMANDS.items():
        command = add_command(commands, name, function.__doc__)
        command.add_argument("--study", help="default: every study there")
        command.set_defaults(run=_for_each_study)
    commands.choices["report"].add_argument("--figures", type=Path, metavar="DIR", help="write each figure as a PDF")
    commands.choices["collect"].add_argument("--abandon", action="store_true", help="cancel the jobs, or give them up")
    command = add_command(commands, "ui", "open the MLflow UI on loopback")
    command.add_argument("--port", type=int, default=location.DEFAULT_PORT, help="default: %(default)s")
    command.set_defaults(run=_serve)


def _for_each_study(args: argparse.Namespace) -> int:
    flags = {"abandon": args.abandon} if "abandon" in args else {}
    folders = StudyFolder.all_in(args.output_dir.expanduser(), args.study)
    if vars(args).get("figures"):
        return _report_with_figures(folders, args.figures.expanduser())
    return max(COMMANDS[args.command](folder, **flags) for folder in folders)


def _report_with_figures(folders: list[StudyFolder], figures: Path) -> int:
    from replab.analysis.figures.pdf import write_pdfs
    from replab.analysis.report.page import collecting_figures

    require(figures.is_dir() or not figures.exists(), f"--figures {figures} is not a folder")
    figures.mkdir(parents=True, exist_ok=True)
    with collecting_figures() as drawn:
        codes = list(map(report, folders))
    return max(*codes, int(write_pdfs(drawn, figures) > 0))


def _serve(args: argparse.Namespace) -> int:
    from replab.pipeline import mirroring

    folders = StudyFolder.all_in(args.output_dir.expanduser())
    ui.require_servable(args.port)
    views = {}
    for evidence in map(Evidence, folders):
        study, experiment_id = evidence.folder.study, _mirror(evidence)
        _report_damage(evidence)
        views[f"{study}, every unit"] = experiment_id, study_view(study)
        views |= {f"{study}, the last sweep": (experiment_id, sweep.id) for sweep in sweeps_of(evidence)}
    return ui.serve(folders[0].output_dir, args.port, views, mirroring.draw_figures)


def _report_damage(evidence: Evidence) -> int:
    for damage in evidence.damage:
        warn(f"a batch is left out: {damage}")
    for name in evidence.removed:
        warn(f"batch {name} was removed")
    return int(bool(evidence.damage))

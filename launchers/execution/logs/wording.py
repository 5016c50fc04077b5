"""What the output says about metrics that come from logs."""

from collections.abc import Iterable

from replab.launchers.model.attempt import AttemptRecord
from replab.launchers.model.options import About

#: The fact that names the parts of an attempt's curve.
PARTS_FACT = "log_parts"
LOGS = "metrics.csv or progress.csv with a step column, TensorBoard's events, MLflow's metrics, or examples.csv"


def last_value_note(attempts: Iterable[AttemptRecord], metric: str) -> str:
    """Says that a metric is only a curve's last value, and names the summaries. It is empty for any other metric."""
    affected = [attempt for attempt in attempts if metric in attempt.last_values]
    if not affected:
        return ""
    note = f"{metric} is only the last value of its curve"
    if parts := affected[0].facts.get(PARTS_FACT):
        note += f", averaged where only parts have it ({parts})"
    forms = ["last({}, 10)", "max({})", "min({})", "mean({})", "at({}, STEP)", "steps_to({}, VALUE)"]
    return f"{note}. A summary can stand for it as the metric: {', '.join(form.format(metric) for form in forms)}."


def what_was_looked_for(about: About) -> str:
    """The cause of failure of an attempt that gave no metric."""
    if not about.is_command:
        return f"returned no metrics: return a number or a dict of numbers, or write {LOGS}"
    if about.read:
        patterns = f"a number in a named group of {' or '.join(about.read)}"
    else:
        patterns = r"lines that --read patterns match (none was given: try --read 'loss (?P<loss>\S+)')"
    return f"gave no metric. Looked for a JSON object on the last line of its output; {patterns}; and {LOGS}"

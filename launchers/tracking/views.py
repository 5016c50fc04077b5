"""What a person sees in the MLflow UI: saved views of the table of runs, and the descriptions of runs."""

import json
import re
from collections.abc import Mapping, Sequence

from replab.launchers.model.config import fingerprint, flatten
from replab.launchers.model.summary import Summary
from replab.launchers.model.units import Unit
from replab.launchers.tracking.location import view_page
from replab.launchers.tracking.runs import DESCRIPTION, LONGEST_VALUE, keys_for, text

#: The start of the experiment's tag that holds a saved view.
VIEW = "mlflow.sharedViewState."
MOST_KEYS_SHOWN = 6
WIDTHS = {"attributes.`Run Name`": 240, "runDateAndNestInfo": 60}


def study_view(study: str) -> str:
    return fingerprint(study)[:8]


def saved_view(search: str, summary: Summary, units: Sequence[Unit], title: str = "", created: float = 0) -> str:
    """The runs that a search finds, best first, with the main metric and the keys that vary.

    Only a view with a title is in the Views menu, which holds 40 at most. Links to the others work all the same.
    """
    values: dict[str, set[str]] = {}
    for cell in {unit.cell for unit in units}:
        for name, value in (cell.choices | flatten(cell.settings)).items():
            values.setdefault(name, set()).add(str(value))
    varied = sorted((not name.endswith("name"), name.count("."), name) for name in values if len(values[name]) > 1)
    keys = keys_for(values)
    columns = [f"metrics.`{keys_for(summary.metrics)[name]}`" for name in summary.metrics[:1]]
    columns.append("metrics.`seed`")  # It is a metric too, because MLflow sorts params as text.
    columns += [f"params.`{keys[name]}`" for *_, name in varied[:MOST_KEYS_SHOWN]]
    state = {"searchFilter": search, "orderByKey": columns[0], "orderByAsc": summary.lower_is_better}
    state |= {"selectedColumns": columns, "columnOrder": ["0", *WIDTHS, *columns], "columnWidths": WIDTHS}
    listed = {"name": title, "createdAt": int(created * 1000), "state": json.dumps(state)} if title else {}
    return json.dumps(state | listed)


def of_experiment(experiment_id: str, study: str) -> dict[str, str]:
    """The tags that put a line of links above the experiment's table of runs."""
    key, state = study_view(study), {"searchFilter": "tags.kind = 'sweep'", "selectedColumns": []}
    views = {"Each sweep's result": "sweeps", "The last sweep's units": f"{key}-last", "Every unit": key}
    pages = {label: view_page(experiment_id, view) for label, view in views.items()}
    return {
        f"{VIEW}sweeps": json.dumps(state | {"columnWidths": {"attributes.`Run Name`": 600}}),
        DESCRIPTION: links(pages),
    }


def links(pages: Mapping[str, str]) -> str:
    return " · ".join(f"[{label}]({page})" for label, page in pages.items())


def description(pages: Mapping[str, str], summary: Summary) -> str:
    """A sweep's result, in Markdown. What would not fit into a tag is left out."""
    verdicts = [f"{claim}: {verdict}" for claim, verdict in summary.verdicts.items()]
    # MLflow shows the first lines alone until it is asked for more, and the last remark is the conclusion.
    sentences = [*verdicts, *summary.remarks[-1:], *summary.remarks[:-1]]
    blocks = [links(pages), *map(_escaped, sentences), *map(_as_list, summary.tables)]
    while len(blocks) > 1 and len("\n\n".join(blocks)) > LONGEST_VALUE:
        blocks.pop()
    return text("\n\n".join(blocks))


def _as_list(table: list[list[str]]) -> str:
    """MLflow draws a table's cells with no space between them, and a list also fits a narrow screen."""
    (title, *columns), *rows = ([*map(_escaped, row)] for row in table if row)
    lines = (f"- {name}: {', '.join(map(' '.join, zip(columns, cells, strict=True)))}" for name, *cells in rows)
    return f"**{title}**\n\n" + "\n".join(lines)


def _escaped(words: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#~]", lambda match: f"&#{ord(match[0])};", " ".join(words.split()))

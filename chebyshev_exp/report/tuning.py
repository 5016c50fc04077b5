"""The authors' tuning table, repeated."""

from markupsafe import Markup

from chebyshev_exp.results.tuning import KEYS, PLACES, SEEDS
from replab.results import BLUE, GREY, Figure, Row, Section, Table, line

TEXT = Markup(
    "The authors tried 30 settings of ch_ars on Pendulum, and chose one by its best seed. This section repeats them, "
    "and changes no verdict. To fill it, run <code>python -m chebyshev_exp -m experiment=tuning</code>, and again with "
    "<code>seed=fresh cohorts=1</code> for seeds that had no part in the choice."
)
SETTING = "degree, steps, learning_rate, delta_std, n_delta, n_top"


def tuning_section(table: Table) -> Section:
    planned, fresh = _complete(table)
    theirs, ours = ([row[key] for row in planned] for key in ("reported_1", "best_1"))
    dots = line(theirs, ours, "", BLUE) | {"mode": "markers", "text": list(map(_setting, planned))}
    traces = [line(sorted(theirs), sorted(theirs), "", GREY, width=1) | {"hoverinfo": "skip"}, dots] if planned else []
    caption = "A dot for each setting. On the line, the two are equal."
    figure = Figure("Best of 30 seeds", caption, traces, "the authors' return", "our return", role="exploratory")
    fresh_means = {row["cell"]: row["mean"] for row in fresh}
    rows = [
        {SETTING: _setting(row) + " (chosen)" * row["chosen"], "our five best": _five(row, "best")}
        | {"theirs": _five(row, "reported"), "our mean": row["mean"], "on fresh seeds": fresh_means.get(row["cell"])}
        for row in sorted(planned, key=lambda row: -row["mean"])
    ]
    text = TEXT + "\n\n" + " ".join(tuning_sentences(table))
    return Section("Tuning", text, [figure], Table([*rows[0]], rows) if rows else None)


def tuning_sentences(table: Table) -> list[str]:
    planned, fresh = _complete(table)
    said = []
    if len(planned) > 2:
        from scipy import stats

        rank = stats.spearmanr([row["best_1"] for row in planned], [row["reported_1"] for row in planned]).statistic
        ours, theirs = (sum(row[key] for row in planned) for key in ("seconds", "reported_seconds"))
        said += [f"Over {len(planned)} settings, the rank correlation of our best seed with theirs is {rank:.3f}."]
        said += [f"Our units ran for {ours / 60:.1f} minutes in all, and their table took {theirs / 3600:.1f} hours."]
    for name, rows in zip(SEEDS, (planned, fresh), strict=True):
        if (chosen := next((row for row in rows if row["chosen"]), None)) and len(rows) > 1:
            by_best, by_mean = (1 + sum(row[key] > chosen[key] for row in rows) for key in ("best_1", "mean"))
            rival = max((row for row in rows if row is not chosen), key=lambda row: row["mean"])
            p = "undefined" if rival["p_against_chosen"] is None else f"{rival['p_against_chosen']:.2g}"
            said.append(
                f"On the {name} seeds, their chosen setting has place {by_best} of {len(rows)} by its best seed, and "
                f"place {by_mean} by its mean ({chosen['mean']:.2f}). The best of the others ({_setting(rival)}) has "
                f"the mean {rival['mean']:.2f}; the paired p, not adjusted for picking it, is {p}."
            )
    lacking = len(table.rows) - len(planned) - len(fresh)
    return said + [f"{lacking} rows of tuning.csv lack a seed, and are left out."] * bool(lacking)


def _complete(table: Table) -> list[list[Row]]:
    return [[row for row in table.rows if (row["seeds"], row["status"]) == (name, "complete")] for name in SEEDS]


def _setting(row: Row) -> str:
    return ", ".join(str(row[key]) for key in KEYS)


def _five(row: Row, whose: str) -> str:
    return " ".join(f"{row[f'{whose}_{place}']:.2f}" for place in PLACES)

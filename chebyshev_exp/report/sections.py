"""The report's sections, in order."""

from collections.abc import Mapping

from markupsafe import Markup

from chebyshev_exp.report import returns
from chebyshev_exp.report.microscope import microscope
from chebyshev_exp.report.odds import odds_section
from chebyshev_exp.report.pendulum import pendulum_section
from chebyshev_exp.report.theorem import audit_figures
from chebyshev_exp.report.tuning import tuning_section
from chebyshev_exp.results.findings import MOUNTAINCAR, Findings
from replab.results import Section, Table

INTRODUCTION = Markup("""
<p>In Mountain Car, a weak car has to swing itself out of a valley. It earns 100 at the goal and pays for every push,
and the sum is its <b>return</b>. In Pendulum, a rod has to be swung upright and held there. A <b>policy</b> picks the
push in each state. Huber, Unger, Schäfer and Rehrl (arXiv 2605.22305, v4) derive a formula for Mountain Car, and train
sums of Chebyshev polynomials in place of neural networks. We wrote all the code anew, and score every policy on the
same fixed grid of starts. <b>Regret</b> is the return that a policy loses against the formula.</p>
<p>In the figures, <code>analytic</code> is the formula, <code>least_effort</code> a freely optimised control,
<code>ch_</code> a polynomial, <code>mlp_</code> a network that we train, and <code>zoo_</code> a trained one from the
RL Baselines3 Zoo. ARS, PPO, SAC, TQC and REINFORCE are ways to train. The <b>selected</b> seed of a method has the best
mean on the grid, or for REINFORCE in its own trial episodes. Each method is drawn under one setting, the protocol's if
it has run; summary.csv has all.</p>""")
PARAMETERS = (
    "How many times larger a network is depends on what is counted. The claim is taken to mean a 2-64-64-1 network, "
    "which the table counts twice: its weights alone, and with its biases. The acting part is what picks the push."
)
THEOREM = "The theorem says that the cheapest push α is a constant C times the velocity ẋ. We search for a cheaper one."


def sections(findings: Findings, tables: Mapping[str, Table]) -> list[Section]:
    shown, audit = findings.shown(), tables["parameter_audit.csv"]
    return [
        Section("The study", markup=INTRODUCTION),
        microscope(shown),
        Section("Returns by start", figures=[returns.per_start(shown)]),
        Section("Seeds", figures=returns.seed_strips(findings)),
        Section("Learning curves", figures=returns.learning_curves(shown)),
        Section("Parameters", PARAMETERS, [returns.pareto(findings, audit)], Table(audit.columns[:6], audit.rows)),
        Section("Theorem 2.4", THEOREM, audit_figures(shown.get((MOUNTAINCAR, "least_effort")))),
        pendulum_section(shown),
        odds_section(tables["odds.csv"], tables["odds_cohorts.csv"]),
        tuning_section(tables["tuning.csv"]),
    ]

"""What the study adds to the verdicts that its protocol gives: circumstances, and the way to its own tables."""

import contextlib

from chebyshev_exp.methods import ZOO
from chebyshev_exp.report.pendulum import stronger
from chebyshev_exp.results.findings import MOUNTAINCAR, PENDULUM, Findings, return_claim
from chebyshev_exp.results.parameters import stated_counts
from chebyshev_exp.results.summary import primary_panel
from chebyshev_exp.results.theorem import audit_means
from replab.results import Claim, protocol_claims

COMPILED = "Run on the compiled engine, which is tested against Gymnasium and Stable-Baselines3."
CHECKPOINTS = " (a zoo checkpoint is downloaded, or read from baselines.dir)"
NETWORKS = ("zoo_ars_return", "zoo_sac_return", "zoo_ppo_return")
#: By the first check of each group.
ANSWERS = {
    "theorem_consequence": "Freely optimised control earns {theorem_consequence.measured:.3f} more than the law, "
    "and the rule allows {theorem_consequence.rule[tolerance]}. No run can check the proof, or that it is new.",
    "analytic_return": "It beats {beaten} of 3: it scores {mean[analytic_return]:.2f}, and they score "
    "{mean[zoo_ars_return]:.2f} (ARS), {mean[zoo_sac_return]:.2f} (SAC) and {mean[zoo_ppo_return]:.2f} (PPO).",
    "ch_ars_return": "It scores {ch_ars_return.measured:.2f}, against the formula's {mean[analytic_return]:.2f}. The "
    "network that it is compared with has {parameter_reduction_executed.measured:.2f} times its parameters, and a "
    "2-64-64-1 network {parameter_reduction.measured:.2f} times, where {parameter_reduction.reported} is claimed.",
    "ch_ppo_return": "PPO scores {ch_ppo_return.measured:.2f}, where {ch_ppo_return.reported:.2f} is claimed. "
    "REINFORCE scores {ch_reinforce_return.measured:.2f}, where {ch_reinforce_return.reported:.2f} is claimed.",
    "pendulum_ch_ars_return": "The polynomial {beats} the network, with {pendulum_ch_ars_return.measured:.2f} (claimed "
    "{pendulum_ch_ars_return.reported}) against {pendulum_zoo_ars_return.measured:.2f} (claimed "
    "{pendulum_zoo_ars_return.reported}). Each has to be within {pendulum_ch_ars_return.rule[tolerance]} of its claim. "
    "The rig was not tested. {stronger}",
}


def all_claims(findings: Findings) -> list[Claim]:
    claims = protocol_claims(findings.evidence)
    for claim in claims:
        labels = [dict[str, object](panel.cell.labels) for panel in claim.panels]
        claim.deviations += [COMPILED] if any(label["engine"] == "fast" for label in labels) else []
        claim.rows += [("summary.csv", label | {"panel": primary_panel(str(label["env"]))}) for label in labels]
        claim.reason += CHECKPOINTS if any(method in gap for gap in claim.gaps for method in ZOO) else ""
        if claim.rule["test"] == "rounds_to":
            claim.rows = [("parameter_audit.csv", {"env": MOUNTAINCAR})]
            claim.side = claim.side.replace("lower", "worse") if "reduction" in claim.claim else claim.side
        if claim.claim.startswith("parameter_reduction") and isinstance(claim.rule["measure"], list) and not claim.gaps:
            counts, size = stated_counts(), claim.attempts[0].metrics["acting_parameters"]
            biases = "without" if claim.measured == counts["weights"] / size else "with"
            claim.side = f"{claim.side} (counted {biases} biases)".strip()
            claim.reason += " The network has {:,} parameters without biases, and {:,} with.".format(*counts.values())
        if claim.claim == "theorem_consequence" and not claim.gaps:
            claim.rows.append(("theorem_audit.csv", {"exploratory": False}))
            claim.reason += (
                " Free control earns {best_return:.4f}, and the law with C1 searched for each start "
                "{searched_return:.4f}. α = C·ẋ fits the free control with R² {phase1_r2:.3f} before the wall and "
                "{phase2_r2:.3f} after it."
            ).format(**audit_means(claim.attempts[0]))
        if claim.claim == "pendulum_zoo_ars_return" and (corrected := findings.mean((PENDULUM, "zoo_ars_corrected"))):
            claim.assumptions.append(f"Normalising the first observation gives {corrected:.2f}.")
    return claims


def sentences(findings: Findings, claims: list[Claim]) -> dict[str, str]:
    """Answers each of the paper's five claims, by the heading of its group. One whose runs are missing gets none."""
    checks = {claim.claim: claim for claim in claims if not claim.gaps}
    means = {return_claim(key): mean for key in findings.counted if (mean := findings.mean(key)) is not None}
    beaten = [name for name in NETWORKS if means.get("analytic_return", 0) > means.get(name, 0)]
    leads = means.get("pendulum_ch_ars_return", 0) > means.get("pendulum_zoo_ars_return", 0)
    words = {
        "beaten": len(beaten),
        "beats": "beats" if leads else "does not beat",
        "stronger": stronger(findings.shown()),
    }
    found = {}
    for name, template in ANSWERS.items():
        with contextlib.suppress(KeyError):
            found[checks[name].group] = template.format(**checks, **words, mean=means).strip()
    return found

"""What the study adds to the verdicts that its protocol gives: circumstances, and the way to its own tables."""

from chebyshev_exp.methods import ZOO
from chebyshev_exp.results.findings import MOUNTAINCAR, PENDULUM, Findings
from chebyshev_exp.results.parameters import stated_counts
from chebyshev_exp.results.summary import primary_panel
from chebyshev_exp.results.theorem import audit_means
from replab.analysis import judging
from replab.analysis.publish import grouped
from replab.analysis.verdicts import Claim

COMPILED = "Run on the compiled engine, which is tested against Gymnasium and Stable-Baselines3."
CHECKPOINTS = " (a zoo checkpoint is downloaded, or read from baselines.dir)"


def all_claims(findings: Findings) -> dict[str, list[Claim]]:
    claims = judging.claims(findings.evidence)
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
    return grouped(claims)

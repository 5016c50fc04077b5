"""The five claims, row by row, each with its rule."""

import itertools
from collections.abc import Iterator, Sequence

from chebyshev_exp.methods import TRAINED
from chebyshev_exp.results.findings import (
    MOUNTAINCAR,
    PENDULUM,
    TOLERANCE,
    Claimed,
    Findings,
    Key,
    claimed,
    claimed_return,
    return_claim,
)
from chebyshev_exp.results.judge import Outcome, judge, unverified
from chebyshev_exp.results.parameters import stated_counts
from chebyshev_exp.results.theorem import audit_means
from replab.analysis.verdicts import Claim

ANALYTIC, ARS, PPO, REINFORCE, ZOO_ARS, ZOO_SAC, ZOO_PPO, LEAST_EFFORT = (
    (MOUNTAINCAR, method) for method in ("analytic", *TRAINED, "zoo_ars", "zoo_sac", "zoo_ppo", "least_effort")
)
PENDULUM_ARS, PENDULUM_ZOO = (PENDULUM, "ch_ars"), (PENDULUM, "zoo_ars")
DERIVED = "derived_from_returns"
#: Keeps a difference of exactly the tolerance from failing by rounding.
SLACK = 1e-9


def all_claims(findings: Findings) -> dict[str, list[Claim]]:
    neural = [ZOO_ARS, ZOO_SAC, ZOO_PPO]
    ranking = [ARS, REINFORCE, PPO]
    return {
        "1. Theorem 2.4": [
            proportional_law(findings),
            unverified("theorem_proof", "The argument proves that α = C·ẋ minimises the loss.", PROOF),
            unverified("theorem_priority", "It is the first such solution.", "No simulation can show priority."),
        ],
        "2. The analytic policy": [
            mean_return(findings, ANALYTIC, [ANALYTIC, *neural]),
            analytic_range(findings),
            *(margin(findings, key) for key in neural),
        ],
        "3. CH-3-ARS": [
            mean_return(findings, ARS, [ANALYTIC, ARS, ZOO_ARS]),
            *(regret(findings, name) for name in ("ch_ars_regret", "ch_ars_regret_stale")),
            *(improvement(findings, ARS, name) for name in ("ch_ars_improvement", "ch_ars_improvement_stale")),
            *parameter_claims(findings),
        ],
        "4. CH-3-PPO and CH-3-REINFORCE": [
            *(mean_return(findings, key, [ANALYTIC, key, ZOO_ARS]) for key in (PPO, REINFORCE)),
            *(improvement(findings, key, f"{key[1]}_improvement") for key in (PPO, REINFORCE)),
            ordering(findings, ranking),
        ],
        "5. Pendulum and Aero 2": [
            *(mean_return(findings, key, [PENDULUM_ARS, PENDULUM_ZOO]) for key in (PENDULUM_ARS, PENDULUM_ZOO)),
            unverified("aero2", "The result on the physical Aero 2.", "It needs the hardware."),
        ],
    }


PROOF = "The paper's text was not at hand. Cauchy-Schwarz alone proves less than this: see docs/theorem.md."


def within(measured: float, reported: float) -> Outcome:
    holds = abs(measured - reported) <= TOLERANCE + SLACK
    return Outcome(
        holds, f"{measured - reported:+.4f} from {reported:.6g}: {'within' if holds else 'outside'} ±{TOLERANCE}"
    )


def in_order(findings: Findings, keys: Sequence[Key]) -> Outcome:
    holds = all(_mean(findings, a) > _mean(findings, b) for a, b in itertools.pairwise(keys))
    return Outcome(holds, f"{' > '.join(method for _, method in keys)} {'holds' if holds else 'does not hold'}")


def mean_return(findings: Findings, key: Key, order: Sequence[Key]) -> Claim:
    def rule() -> Outcome:
        close, ordered = within(_mean(findings, key), _reported(key)), in_order(findings, order)
        return Outcome(close.holds and ordered.holds, f"{close.reason}; {ordered.reason}.")

    name = return_claim(key)
    statement = f"Mean return of the {'selected ' if key[1] in TRAINED else ''}{key[1]} policy on {key[0]}."
    claim = judge(
        findings, name, statement, claimed()[name], findings.mean(key), list(dict.fromkeys([key, *order])), rule
    )
    if key == PENDULUM_ZOO:
        corrected = findings.mean((PENDULUM, "zoo_ars_corrected"))
        note = f" Normalising it gives {corrected:.2f}." if corrected is not None else ""
        claim.assumptions.insert(0, f"As the authors did, the first observation is not normalised.{note}")
    if key == PENDULUM_ARS:
        claim.assumptions.append("Training is chaotic: rounding alone moves the result by more than the tolerance.")
    return claim


def analytic_range(findings: Findings) -> Claim:
    attempt = findings.selected(ANALYTIC)
    measured = "{grid_min_return:.2f} to {grid_max_return:.2f}".format(**attempt.metrics) if attempt else None
    reason = "The paper's range was not at hand, so there is nothing to compare with."
    claim = unverified("analytic_range", "Lowest and highest return of the analytic policy.", reason, measured)
    claim.code, claim.attempts = analytic_range, [attempt] if attempt else []
    return claim


def margin(findings: Findings, key: Key) -> Claim:
    reported, measured = round(_reported(ANALYTIC) - _reported(key), 2), _regret(findings, key)

    def rule() -> Outcome:
        close, own = within(_mean(findings, ANALYTIC) - _mean(findings, key), reported), _mean(findings, key)
        holds = close.holds and within(own, _reported(key)).holds
        return Outcome(holds, f"{close.reason}. {key[1]} returns {own:.4f}, reported as {_reported(key)}.")

    statement = f"The analytic policy's margin over {key[1]}."
    return judge(findings, f"{key[1]}_margin", statement, Claimed(reported, DERIVED), measured, [ANALYTIC, key], rule)


def regret(findings: Findings, name: str) -> Claim:
    def rule() -> Outcome:
        return within(_mean(findings, ANALYTIC) - _mean(findings, ARS), _value(name))

    return judge(findings, name, "Regret of ch_ars.", claimed()[name], _regret(findings, ARS), [ARS, ANALYTIC], rule)


def improvement(findings: Findings, key: Key, name: str) -> Claim:
    derived = (_reported(ANALYTIC) - _reported(ZOO_ARS)) / (_reported(ANALYTIC) - _reported(key))
    factor = _value(name) if name in claimed() else round(derived, 2)
    ours, theirs = _regret(findings, key), _regret(findings, ZOO_ARS)

    def rule() -> Outcome:
        assert ours is not None and theirs is not None
        close = within(ours, theirs / factor)
        return Outcome(close.holds, f"The factor needs a regret of {theirs / factor:.4f}. Ours is {close.reason}.")

    statement = f"The regret of zoo_ars over that of {key[1]}."
    reported, measured = claimed().get(name, Claimed(factor, DERIVED)), theirs / ours if ours and theirs else None
    claim = judge(findings, name, statement, reported, measured, [key, ANALYTIC, ZOO_ARS], rule)
    claim.assumptions.append("The spec has no tolerance for a ratio, so its 0.05 is applied to the regret.")
    return claim


def ordering(findings: Findings, keys: Sequence[Key]) -> Claim:
    known = all(findings.selected(key) for key in keys)
    found = sorted(keys, key=lambda key: -_mean(findings, key)) if known else []
    reported, measured = (" > ".join(method for _, method in order) for order in (keys, found))

    def rule() -> Outcome:
        return in_order(findings, keys)

    statement = "The order of the three Chebyshev methods."
    return judge(findings, "chebyshev_ordering", statement, Claimed(reported, DERIVED), measured or None, keys, rule)


def parameter_claims(findings: Findings) -> Iterator[Claim]:
    ours, theirs = (a.metrics["acting_parameters"] if (a := findings.selected(key)) else 0 for key in (ARS, ZOO_ARS))
    yield _count(findings, "ch_ars_parameters", "Coefficients of the ch_ars policy.", {"the policy": ours}, [ARS])
    stated = {part.replace("_", " "): count / ours if ours else 0 for part, count in stated_counts().items()}
    for name in ("parameter_reduction", "parameter_reduction_stale"):
        claim = _count(findings, name, "Reduction in parameters, against the stated network.", stated, [ARS])
        claim.assumptions.append("The paper's network is taken to be 2-64-64-1.")
        yield claim
    statement = "The same reduction, against zoo_ars, which is the baseline of the regret factor."
    executed = {f"zoo_ars with {theirs:g} parameters": theirs / ours if ours else 0}
    claim = _count(findings, "parameter_reduction", statement, executed, [ARS, ZOO_ARS])
    claim.claim += "_executed"
    yield claim


def _count(findings: Findings, name: str, statement: str, counts: dict[str, float], needs: Sequence[Key]) -> Claim:
    nearest = min(counts.values(), key=lambda count: abs(count - _value(name)))

    def rule() -> Outcome:
        found = ", ".join(f"{count:.5g} for {how}" for how, count in counts.items())
        return Outcome(round(nearest) == _value(name), f"A count has to round to {_value(name):g}. It is {found}.")

    claim = judge(findings, name, statement, claimed()[name], nearest or None, needs, rule)
    claim.rows = [("parameter_audit.csv", {"env": MOUNTAINCAR})]
    return claim


def proportional_law(findings: Findings) -> Claim:
    attempt = findings.selected(LEAST_EFFORT)
    means = audit_means(attempt) if attempt else {}
    gain = means["best_return"] - means["searched_return"] if means else None

    def rule() -> Outcome:
        assert gain is not None
        return Outcome(
            gain <= TOLERANCE + SLACK,
            f"Free control earns {means['best_return']:.4f}, and the law with C1 searched for each start "
            f"{means['searched_return']:.4f}; the rule allows a gain of {TOLERANCE}. α = C·ẋ fits the free control "
            f"with R² {means['phase1_r2']:.3f} before the wall and {means['phase2_r2']:.3f} after it.",
        )

    statement = "Return that a freely optimised control gains over α = C·ẋ."
    claim = judge(findings, "theorem_consequence", statement, Claimed(0.0), gain, [LEAST_EFFORT], rule)
    claim.rows.append(("theorem_audit.csv", {"exploratory": False}))
    return claim


def _mean(findings: Findings, key: Key) -> float:
    mean = findings.mean(key)
    assert mean is not None
    return mean


def _regret(findings: Findings, key: Key) -> float | None:
    reference, mean = findings.mean(ANALYTIC), findings.mean(key)
    return None if reference is None or mean is None else reference - mean


def _reported(key: Key) -> float:
    value = claimed_return(key)
    assert value is not None
    return value


def _value(name: str) -> float:
    return float(claimed()[name].value or 0)

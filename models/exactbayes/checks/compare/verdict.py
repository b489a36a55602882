"""From quantities to a table and a verdict."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from ..._core.convergence import MIN_ESS, Mixing, hardly_varies
from ..._core.report import Verdict
from .answers.answer import Answer
from .causes import Symptoms, likely_causes
from .draws import distinct, require_finite
from .mixing import diagnose, diagnose_rare, too_few, unmixed
from .quantity import Comparison, Quantity, Reference
from .reading import MatchedDraws
from .report import CheckReport, far_off, what_is_far_off, what_is_off
from .statistics.against_exact import AgainstExact
from .statistics.against_reference import AgainstReference

#: A likely cause follows so many findings, which keeps it among those that are displayed.
BEFORE_THE_CAUSE = 3
_UNPROVED = (
    "It is not proved that the solution has every mode. If the search and the sampler missed the "
    "same one, they would still agree."
)


def judge(
    comparison: Comparison, matched: MatchedDraws, false_alarm: float, answer: Answer
) -> CheckReport:
    coverage, divergences = matched.coverage, matched.divergences
    comparison = replace(comparison, quantities=_named_apart(comparison.quantities))
    quantities = {quantity.name: quantity for quantity in comparison.quantities}
    chains, draws = comparison.quantities[0].draws.shape
    table, smooth, mixings = _tabulate(comparison.quantities)
    limit = false_alarm / len(table)

    stuck = [quantity.name for quantity in smooth if hardly_varies(quantity.draws)]
    troubles = too_few(chains, draws) or unmixed(stuck, mixings)
    converged = not troubles
    # Standard errors from chains that have not converged cannot be trusted.
    table["off"] = ~(table["p_value"] >= limit) & converged & (not comparison.doubts)
    suspects = table[table["off"] if converged else far_off(table, quantities, limit)]
    elements = [quantity for quantity in smooth if quantity.unknown]
    causes = likely_causes(Symptoms(comparison, table, suspects, elements, divergences, converged))

    verdict: Verdict = "inconclusive"
    if comparison.doubts:
        findings = list(comparison.doubts)
    elif not converged:
        first, *rest = troubles
        findings = [first, *what_is_far_off(suspects, quantities), *causes, *rest]
    elif len(suspects):
        verdict, findings = "fail", what_is_off(suspects, quantities)
        findings[BEFORE_THE_CAUSE:BEFORE_THE_CAUSE] = causes
    elif not (findings := list(coverage.doubts)):
        verdict = "pass"

    notes = [
        f"z is in Monte Carlo standard errors. All {len(table)} comparisons are in .table; right "
        f"draws fail any of them with a chance of at most {false_alarm:g}.",
        *comparison.notes,
        *(doubt for doubt in coverage.doubts if doubt not in findings),
        *matched.remarks(chains),
    ]
    subject = answer.subject + coverage.caveat()
    if verdict == "pass" and answer.solution is not None and not answer.solution.is_proved:
        notes.insert(0, _UNPROVED)
        subject += "; its modes were searched for, not proved"
    run = f"{chains} chain{'s' * (chains > 1)} of {draws} draws"
    return CheckReport(
        title=f"{run} against {subject}",
        verdict=verdict,
        table=table,
        findings=tuple(findings),
        notes=tuple(notes),
        _minor=frozenset(name for name, quantity in quantities.items() if quantity.minor),
    )


def _named_apart(quantities: list[Quantity]) -> list[Quantity]:
    """A variable may have the name of another's element, or of a quantity that we add."""
    names = distinct(quantity.name for quantity in quantities)
    return [replace(q, name=name) for q, name in zip(quantities, names, strict=True)]


def _tabulate(
    quantities: list[Quantity],
) -> tuple[pd.DataFrame, list[Quantity], dict[str, Mixing | None]]:
    """The table, the quantities whose right draws would all differ, and how each has mixed."""
    for quantity in quantities:
        require_finite(quantity.name, quantity.draws)
    size = quantities[0].draws.size
    # One that was picked for being far off is no witness to convergence.
    witnesses = {q.name: q.draws.astype(float) for q in quantities if q.stands_for is None}
    mixings = {name: diagnose(draws) for name, draws in witnesses.items()}
    # What hardly varies, such as a rare event, is taken to mix like the slowest of the rest or,
    # if there is no rest, as slowly as is allowed.
    slowest = min(size, min((m.ess for m in mixings.values() if m), default=MIN_ESS))
    most = size if any(mixings.values()) else slowest
    if not any(mixings.values()):
        mixings = {name: diagnose_rare(draws) for name, draws in witnesses.items()}

    rows, smooth = [], []
    for quantity in quantities:
        mixing, target = mixings.get(quantity.name), quantity.target
        ess = min(mixing.ess, most) if mixing else slowest
        statistics = (
            AgainstReference(quantity, target, ess)
            if isinstance(target, Reference)
            else AgainstExact(quantity, ess)
        )
        for statistic, gap in statistics.gaps().items():
            row = {"quantity": quantity.name, "statistic": statistic} | vars(gap)
            row["p_value"] = np.minimum(gap.p_value * (quantity.stands_for or 1), 1)
            rows.append(row | asdict(mixing or Mixing(np.nan, np.nan)))
        if statistics.smooth and quantity.stands_for is None:
            smooth.append(quantity)
    return pd.DataFrame(rows).set_index(["quantity", "statistic"]), smooth, mixings

"""From the ranks of many simulations to a verdict, and the sentences that explain it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from ..._core.posterior import as_tree
from ..._core.report import Report
from ..compare.draws import distinct
from ..replicates import Failure
from .ranks import LOG_LIKELIHOOD, Ranked, Uniformity, uniformity

FEWEST_SIMULATIONS = 50
#: Among fewer effective draws than this a rank is too blurred to show a fault.
FEWEST_EFFECTIVE_DRAWS = 20
#: The share of simulations that may have so few.
MOST_BLURRED = 0.1


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CalibrationReport(Report):
    """The ``Report`` that ``calibrate`` returns.

    Attributes
    ----------
    table : pandas.DataFrame
        For each quantity, its ``bias``, ``spread``, ``p_value``, ``ess`` and ``verdict``.
    ranks : pandas.DataFrame
        Each rank as a fraction, with a row for each simulation that ran and a column for each
        quantity.
    divergences : pandas.Series
        The number of divergent draws in each simulation that ran.
    failures : tuple of Failure
        The simulations that raised an error.

    Examples
    --------
    >>> import exactbayes as eb
    >>> prior = eb.NormalMean(mean=0, sd=1, noise_sd=2)
    >>> def exact(y, random_seed):
    ...     return prior.update(y).draw(100, random_seed=random_seed)
    >>> report = eb.calibrate(prior, 5, exact, simulations=10, random_seed=1)
    >>> report.verdict, report.ranks.shape, report.failures
    ('inconclusive', (10, 2), ())
    """

    ranks: pd.DataFrame
    divergences: pd.Series
    failures: tuple[Failure, ...]

    @property
    def idata(self) -> xr.DataTree:
        """The ranks in the group ``prior_sbc``, which ``arviz.plot_ecdf_pit`` reads."""
        # A DataTree takes a slash for a path, so it becomes the division slash.
        # The two dimensions have names that no variable may share.
        names = distinct(["chain", "draw", *(name.replace("/", "∕") for name in self.ranks)])[2:]
        return as_tree(
            {"prior_sbc": dict(zip(names, self.ranks.to_numpy().T[:, None], strict=True))}
        )


def judge_ranks(
    outcomes: Sequence[Ranked | Failure], false_alarm: float, n_obs: int, notes: Sequence[str] = ()
) -> CalibrationReport:
    failures = tuple(outcome for outcome in outcomes if isinstance(outcome, Failure))
    ranked = {i: outcome for i, outcome in enumerate(outcomes) if not isinstance(outcome, Failure)}
    if not ranked:
        error = RuntimeError(
            f"{len(failures)} simulations in a row raised an error: the first {failures[0]}"
        )
        error.add_note(f"\n{failures[0].traceback}")
        raise error
    index = pd.Index(list(ranked), name="simulation")
    both = pd.DataFrame([outcome.ranks for outcome in ranked.values()], index)
    divergences = pd.Series(
        [each.divergences for each in ranked.values()], index, name="divergences"
    )
    ranks = both.map(lambda rank: rank.pit, na_action="ignore")
    ess = both.map(lambda rank: rank.ess, na_action="ignore")

    tests = {name: uniformity(pit.dropna().to_numpy()) for name, pit in ranks.items()}
    table = pd.DataFrame(
        [(test.bias, test.spread, _p_value(test)) for test in tests.values()],
        pd.Index(list(tests), name="quantity"),
        ["bias", "spread", "p_value"],
    )
    table["ess"] = ess.median()
    limit = false_alarm / len(table)
    off = table["p_value"] < limit
    blurred = (~(ess >= FEWEST_EFFECTIVE_DRAWS)).mean()
    unsure = (blurred > MOST_BLURRED) | (len(ranked) < FEWEST_SIMULATIONS)
    table["verdict"] = np.select([off, unsure], ["fail", "inconclusive"], "pass")

    faults = [_fault(name, tests[name], limit) for name in table[off].sort_values("p_value").index]
    raised = [_raised(failures, len(outcomes))] if failures else []
    doubts = _doubts(len(ranked), blurred[blurred > MOST_BLURRED])
    if lacking := list(dict.fromkeys(name for each in ranked.values() for name in each.lacking)):
        doubts.append(
            f"Not in the draws, so not ranked: {', '.join(lacking)}. A pass must cover every "
            "unknown. To rank only some on purpose, pass var_names."
        )
    sampler, diverged = next(iter(ranked.values())).sampler, int((divergences > 0).sum())
    title = [
        f"calibration over {len(outcomes)} simulated data sets of {n_obs}",
        *[f"by {sampler}"] * bool(sampler),
        *["without the log likelihood"] * (LOG_LIKELIHOOD not in tests),
        *[f"with divergences in {diverged} of them"] * bool(diverged),
    ]
    if diverged:
        notes = [*notes, _diverged(divergences)]
    return CalibrationReport(
        title=", ".join(title),
        verdict="fail" if faults else "inconclusive" if raised or doubts else "pass",
        table=table,
        findings=(*raised, *faults, *doubts),
        notes=(*_notes(false_alarm, LOG_LIKELIHOOD in tests), *notes),
        divergences=divergences,
        ranks=ranks,
        failures=failures,
    )


def _p_value(test: Uniformity) -> float:
    return min(1.0, len(test.p_values) * min(test.p_values.values()))


def _fault(name: str, test: Uniformity, limit: float) -> str:
    off = {kind for kind, p in test.p_values.items() if len(test.p_values) * p < limit}
    faults = []
    if "bias" in off:
        faults.append("too low" if test.bias > 0 else "too high")
    # Ranks that crowd at one end have little spread, whatever the draws' width.
    if "spread" in off and (test.spread > 1 or "bias" not in off):
        faults.append("too narrow" if test.spread > 1 else "too wide")
    fault = " and ".join(faults) or "of the wrong shape"
    return f"{name}: the draws are {fault} (p = {_p_value(test):.1g})."


def _raised(failures: Sequence[Failure], simulations: int) -> str:
    return (
        f"{len(failures)} of {simulations} simulations raised an error, so the rest may not be a "
        f"fair sample. All are in .failures; the first {failures[0]}"
    )


def _diverged(divergences: pd.Series) -> str:
    return (
        f"Divergences: {divergences.sum()} in all, and at most {divergences.max()} in one fit. "
        "Where there are many, the sampler may miss part of the posterior, and the ranks may not "
        "show it. Raise target_accept, or reparameterise."
    )


def _doubts(ran: int, blurred: pd.Series) -> list[str]:
    doubts = []
    if ran < FEWEST_SIMULATIONS:
        doubts.append(f"Too few simulations: at least {FEWEST_SIMULATIONS} are needed.")
    return doubts + [
        f"{name} has fewer than {FEWEST_EFFECTIVE_DRAWS} effective draws in {share:.0%} of the "
        "simulations. Raise draws."
        for name, share in blurred.items()
    ]


def _notes(false_alarm: float, has_log_likelihood: bool) -> tuple[str, ...]:
    reading = (
        "bias is how far the true value lies above the draws on average, in their sds, and "
        "spread is the sd of that distance. They should be near 0 and 1. A right sampler fails "
        f"with a chance of at most {false_alarm:g}."
    )
    warning = (
        "The draws lack unknowns that the log likelihood needs, so a sampler that ignores the data "
        "could pass."
    )
    return (reading,) if has_log_likelihood else (reading, warning)

"""Chooses how each row is scored, and gathers the scores as ArviZ's ``ELPDData``.

1. If every block can take a row out by itself, the integral's own points are reweighted.
2. Otherwise the solution's draws are, by Pareto-smoothed importance sampling.
3. Each row whose error is still too large is refitted.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDDataLOO

from ..._core.refusals import listed
from ...graph.node import Array
from ..answers.summaries import LEAST_ERROR, Summaries
from ..answers.summary_table import rounded_up
from ..field.route import FieldIntegrated
from ..integration import Integrated
from ..integrators.integral import Method
from ..progress import OPERATIONS_A_SECOND
from .downdates.local import LocalDowndate
from .given_outer import RowsGivenOuter, rows_given_outer
from .psis import DRAWS, GOOD_K, TOLERANCE, by_psis
from .refits import refit
from .reweighting import by_reweighting, reweighting_cost
from .rows import ObservedRows
from .scores import RowScores
from .unseen import at_walls, in_other_modes
from .waiting import refit_cost, require_time

#: In nats, the error past which a row is refitted: by the integral's method.
_TOLERANCES = {Method.SUM: 1e-4, Method.LATTICE: 1e-3, Method.SOBOL: 0.02}
#: A refit is itself no better than so many times the solution's error.
_OF_REFIT = 3
#: The operations that are spent on an exact route, where draws could be used instead.
_AFFORDABLE = 20 * OPERATIONS_A_SECOND


@dataclass(kw_only=True, repr=False)
class SolvedELPD(ELPDDataLOO):  # type: ignore[misc]
    """ArviZ's result, which also says how it was found and how accurate it is."""

    #: Estimated bounds on the numerical errors of ``elpd`` and of ``elpd_i``, in nats.
    error: float
    error_i: xr.DataArray
    #: The rows whose scores come from solving the model again.
    n_refitted: int
    method: str

    def __str__(self) -> str:
        return (
            f"{self.method}\n\n"
            f"         Estimate       SE\n"
            f"elpd_loo {self.elpd:8.2f} {self.se:8.2f}\n"
            f"p_loo    {self.p:8.2f}        -\n\n"
            f"Numerical error below {rounded_up(self.error)} in elpd_loo, and "
            f"{rounded_up(float(self.error_i.max()))} in each row."
        )


def leave_one_out(
    model: Any, solved: Integrated, summaries: Summaries, var_name: str | None, seed: int
) -> SolvedELPD:
    density, rng = solved.density, np.random.default_rng(seed)
    rows = ObservedRows(model, solved, var_name)
    given = None if isinstance(solved, FieldIntegrated) else rows_given_outer(density, rows)
    if given and not _is_better_by_draws(solved, rows, given):
        require_time(reweighting_cost(solved, given), "reweight the integral for each row")
        scores = by_reweighting(solved, given, rng)
        scores.bound[:] += in_other_modes(solved, given, scores.held_out, rng)
        tolerance = max(_TOLERANCES[solved.integral.method], _OF_REFIT * solved.error)
        way = "reweighting the solution" if density.plan.outer else "a ratio of integrals"
        count, integrated = len(solved.integral.points), density.blocks
    else:
        # Even if every row is refitted, p_loo needs these draws.
        scores, way = by_psis(solved, summaries, rows, rng), "Pareto-smoothed importance sampling"
        tolerance = -np.inf if not given and _is_better_by_refits(solved, rows) else TOLERANCE
        count, integrated = DRAWS, []
    is_poor = (scores.errors > tolerance) | at_walls(density, summaries, rows, integrated, rng)
    # An error of the posterior moves a row's score by as many sds of the row's log density.
    spread = np.sqrt(np.clip(scores.fitted - scores.held_out, 0, 1))
    scores.bound[:] += summaries.shared_error * spread
    refit(solved, rows, np.flatnonzero(is_poor), scores, rng)
    return _gathered(rows, scores, is_poor, way, count)


def _defeats_draws(rows: ObservedRows) -> bool:
    """Draws never reach a discrete value that a row all but rules out, and no weight shows it."""
    return not all(unknown.is_float for unknown in rows.logp.unknowns)


def _is_better_by_draws(solved: Integrated, rows: ObservedRows, given: RowsGivenOuter) -> bool:
    """In large groups, a quadrature for each row is slow, and importance weights are tame."""
    is_deep = any(isinstance(x, LocalDowndate) and x.depth > 1 for x in given.downdates)
    return is_deep and reweighting_cost(solved, given) > _AFFORDABLE and not _defeats_draws(rows)


def _is_better_by_refits(solved: Integrated, rows: ObservedRows) -> bool:
    """Where a block has no formula for its rows, refits are exact. A field's are sampled too."""
    if isinstance(solved, FieldIntegrated):
        return False
    return _defeats_draws(rows) or rows.logp.size * refit_cost(solved) < _AFFORDABLE


def _gathered(
    rows: ObservedRows, scores: RowScores, is_refitted: Array, way: str, samples: int
) -> SolvedELPD:
    pointwise, refitted = rows.labelled(scores.held_out), int(rows.counts @ is_refitted)
    count = pointwise.size
    ways = [f"{count - refitted:,} by {way}"] * (refitted < count) + [f"{refitted:,} by refitting"]
    return SolvedELPD(
        elpd=float(pointwise.sum()),
        se=float(np.sqrt(count * pointwise.var())),
        p=float(rows.counts @ (scores.fitted - scores.held_out)),
        n_samples=samples,
        n_data_points=count,
        scale="log",
        warning=False,
        good_k=GOOD_K,
        elpd_i=pointwise,
        pareto_k=rows.labelled(scores.pareto_k),
        error=max(scores.error_of_total(rows.counts), LEAST_ERROR),
        error_i=rows.labelled(np.maximum(scores.errors, LEAST_ERROR)),
        n_refitted=refitted,
        method=f"Scored the rows of {rows.name}: {listed(ways)}.",
    )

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

from ...graph.node import Array, Node
from ..answers.summaries import LEAST_ERROR, Summaries
from ..field.route import FieldIntegrated
from ..integration import Integrated
from ..integrators.integral import Method
from ..progress import OPERATIONS_A_SECOND
from .given_outer import LocalDowndate, RowsGivenOuter, rows_given_outer
from .psis import DRAWS, GOOD_K, by_psis, posterior_draws
from .refits import refit
from .reweighting import by_reweighting, reweighting_cost
from .rows import ObservedRows
from .scores import RowScores
from .unseen import RAYS, at_walls, in_other_modes

#: In nats, the error past which a row is refitted: by the integral's method, and from draws.
_TOLERANCES, _OF_DRAWS = {Method.SUM: 1e-3, Method.LATTICE: 1e-3, Method.SOBOL: 0.02}, 0.1
#: A refit is itself no better than so many times the solution's error.
_OF_REFIT = 3
#: The operations up to which a quadrature is made for each row of a large group.
_MOST_QUADRATURES = 20 * OPERATIONS_A_SECOND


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
            f"Numerical error below {_rounded_up(self.error)} in elpd_loo, and "
            f"{_rounded_up(float(self.error_i.max()))} in each row."
        )


def leave_one_out(
    model: Any, solved: Integrated, summaries: Summaries, var_name: str | None, seed: int
) -> SolvedELPD:
    density, rng = solved.density, np.random.default_rng(seed)
    rows = ObservedRows(model, density, var_name)
    unknowns = [v.unknown for v in density.graph.variables if v.unknown in rows.logp.unknowns]
    # Draws never reach a discrete value that a row all but rules out, and their weights hide that.
    is_discrete = not all(u.is_float for u in unknowns)
    given = None if isinstance(solved, FieldIntegrated) else rows_given_outer(density, rows)
    if given and (is_discrete or not _is_dear(solved, given)):
        scores = by_reweighting(solved, given, rng)
        if density.dimension and not density.is_log_concave:
            scores.bound[:] += in_other_modes(solved, given, scores.held_out, rng)
        tolerance, count = _TOLERANCES[solved.integral.method], len(solved.integral.points)
        way = f"reweighting the solution's {solved.integral.method.value.removeprefix('a ')}"
        way = way if density.plan.outer else "integrating each one out exactly"
        unknowns = [v.unknown for v in density.plan.outer if v.unknown in unknowns]
    else:
        scores, tolerance, count = by_psis(density, summaries, rows, rng), _OF_DRAWS, DRAWS
        way = "Pareto-smoothed importance sampling"
        scores.bound[:] += np.inf if is_discrete else 0
    is_poor = scores.errors > max(tolerance, _OF_REFIT * solved.error)
    is_poor |= _at_walls(solved, summaries, rows, unknowns, rng)
    # An error of the posterior moves a row's score by as many sds of the row's log density.
    spread = np.sqrt(np.clip(scores.fitted - scores.held_out, 0, 1))
    scores.bound[:] += summaries.shared_error * spread
    if is_poor.any():
        refit(solved, rows, np.flatnonzero(is_poor), scores, rng)
    return _gathered(rows, scores, is_poor, way, count)


def _is_dear(solved: Integrated, given: RowsGivenOuter) -> bool:
    """Whether groups are so large that draws, whose weights are then tame, are much the quicker."""
    is_deep = any(isinstance(x, LocalDowndate) and x.depth > 1 for x in given.downdates)
    return is_deep and reweighting_cost(solved, given) > _MOST_QUADRATURES


def _at_walls(
    solved: Integrated,
    summaries: Summaries,
    rows: ObservedRows,
    unknowns: list[Node],
    rng: np.random.Generator,
) -> Array:
    if rows.logp.bounds.finite or not unknowns:
        return np.zeros(rows.logp.size, bool)
    return at_walls(rows, posterior_draws(solved.density, summaries, RAYS, rng), unknowns, rng)


def _gathered(
    rows: ObservedRows, scores: RowScores, is_refitted: Array, way: str, samples: int
) -> SolvedELPD:
    pointwise, refitted = rows.labelled(scores.held_out), int(rows.counts @ is_refitted)
    count = pointwise.size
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
        method=f"Left out each row of {rows.name}: {count - refitted:,} by {way}, and "
        f"{refitted:,} by refitting.",
    )


def _rounded_up(error: float) -> str:
    """To one digit, which rounding must not lower."""
    unit = 10 ** np.floor(np.log10(error))
    return f"{np.ceil(error / unit - 1e-9) * unit:.1g}"

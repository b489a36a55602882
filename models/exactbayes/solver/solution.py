"""What ``solve`` returns."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
import xarray as xr

from .._core.arguments import one_of, probability, whole
from .._core.display import html_card
from .._core.posterior import ExactPosterior, shown
from .._core.refusals import listed
from .._core.types import Distribution, Seed
from ..graph.node import Array
from ..graph.reading.model import Variable
from . import costs
from .answers.axes import ModelAxes, row_names
from .answers.log_likelihood import pointwise
from .answers.marginals import marginal
from .answers.summaries import LEAST_ERROR, Summaries
from .field.route import FieldIntegrated
from .field.summaries import FieldSummaries
from .integration import Integrated
from .integrators.integral import WORST_ERROR
from .progress import Progress
from .snapshot import Snapshot

#: The mass of the intervals that are shown by default.
_USUAL_PROB = 0.95
#: A notebook shows no more rows than this, so a larger Deterministic is not worked out for it.
_ROWS_SHOWN = 40
_SAMPLE_DIMS = ("chain", "draw")
_COLUMNS = ["mean", "sd", "lower", "upper"]
#: In posterior sds, the errors of the moments and of an interval's ends past which a row is marked.
#: The same draws give the ends several times less exactly.
_ACCURATE = np.array([WORST_ERROR, 5 * WORST_ERROR])


class Solution(ExactPosterior):
    """The posterior of a PyMC model, as ``solve`` returns it.

    It covers the free variables and the Deterministics, by the model's own names and coords, given
    the data that the model held when it was solved. A pickle of it holds that model and the seed,
    and loading the pickle solves the model again, to the same answer.

    Attributes
    ----------
    log_evidence : float or None
        The log marginal likelihood, with any ``Potential`` counted as part of the likelihood. None
        if a prior is flat, or is not known to integrate to one.
    method : str
        How the model was solved, and why no part of the posterior is thought to be missing.
    is_proved : bool
        Whether it is proved that no mode was missed. If not, the modes were searched for.

    Examples
    --------
    >>> import pymc as pm
    >>> import exactbayes as eb
    >>> with pm.Model() as model:
    ...     y = pm.Binomial("y", 9, pm.Beta("p", 1, 1), observed=7)
    >>> exact = eb.solve(model)
    >>> print(exact.marginals()["p"].sf(0.5).round(3), round(exact.log_evidence, 3))
    0.945 -2.303
    >>> exact.summary(prob=0.9).round(3)
        mean     sd  lower  upper
    p  0.727  0.129  0.493  0.913
    >>> exact.draw(500, random_seed=1)["posterior"]["p"].shape
    (4, 500)
    >>> exact.error < 1e-4
    True
    """

    def __init__(
        self,
        model: Any,
        solved: Integrated,
        progress: Progress,
        seed: int,
        settings: tuple[float | None, int],
    ) -> None:
        graph = solved.density.graph
        #: The time limit and the seed of the solve. ``seed`` is for the summary's own draws.
        self._snapshot, self._settings = Snapshot(model), settings
        self._solved, self._progress = solved, progress
        #: By name and ``prob``, the rows of the summary, with the two errors as last columns.
        self._rows: dict[tuple[str, float], Array] = {}
        nodes = {
            variable.name: variable.value for variable in graph.variables
        } | graph.deterministics
        self._nodes = {
            name: n for name, n in nodes.items() if n.size and graph.chance not in n.unknowns
        }
        self._summaries = (
            FieldSummaries(solved, seed)
            if isinstance(solved, FieldIntegrated)
            else Summaries(solved, self._nodes, seed)
        )
        self._marginals = {
            name: marginal(name, n, self._summaries) for name, n in self._nodes.items()
        }
        self._model_axes = ModelAxes(model)
        self._axes = {name: self._model_axes.of(name, n.shape) for name, n in self._nodes.items()}
        self._observed = {rv.name: graph.factors[rv.name] for rv in model.observed_RVs}
        is_proper = all(variable.normalised for variable in graph.variables)
        self.log_evidence: float | None = solved.integral.log_evidence if is_proper else None
        self.method: str = _method(solved, self._summaries)
        self.is_proved: bool = solved.grounds.is_proved

    @property
    def error(self) -> float:
        """An estimated bound on the error of every number in ``summary``, in posterior sds.

        It covers the 95% intervals, and any others that ``summary`` has shown.
        """
        for name in self._nodes:
            self._rows_of(name, _USUAL_PROB)
        return float(_largest(self._rows.values()).max())

    def marginals(self) -> dict[str, Distribution]:
        """The distribution of each variable by itself.

        Returns
        -------
        dict
            By name, distributions with the methods of SciPy's frozen ones, which answer for each
            element. Each also has ``error``, for its mean and sd in posterior sds, ``cdf_error`` in
            probability, and ``ppf_error(q)`` in its own units.
        """
        return dict(self._marginals)

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Each element's mean, sd and equal-tailed credible interval.

        Parameters
        ----------
        prob : float
            The probability that the interval holds.

        Returns
        -------
        pandas.DataFrame
            A row for each element, with the columns ``mean``, ``sd``, ``lower`` and ``upper``.
            If some mean or sd cannot be had to 0.02 posterior sds, or the end of some interval to
            0.1, a column ``error`` gives each row's bound.
        """
        return self._summary(list(self._marginals), probability("prob", prob))

    def _rows_of(self, name: str, prob: float) -> Array:
        if (name, prob) not in self._rows:
            with self._progress:
                self._rows[name, prob] = self._marginals[name].summary_rows(prob)
        return self._rows[name, prob]

    def _summary(self, names: list[str], prob: float) -> pd.DataFrame:
        index = [row for name in names for row in row_names(name, self._axes[name])]
        rows = np.vstack([np.zeros((0, 6)), *(self._rows_of(name, prob) for name in names)])
        table = pd.DataFrame(rows[:, :4], index=index, columns=_COLUMNS)
        is_poor = (_largest([rows]) > _ACCURATE).any()
        return table.assign(error=rows[:, 4:].max(axis=1)) if is_poor else table

    def draw(
        self,
        draws: int = 1000,
        chains: int = 4,
        random_seed: Seed = None,
        *,
        log_likelihood: bool = False,
    ) -> xr.DataTree:
        """Independent draws from the joint posterior, with the data that it was solved with.

        Parameters
        ----------
        draws : int
            The number of draws in each chain.
        chains : int
            The number of chains.
        random_seed : int or numpy.random.Generator, optional
            Makes the result repeatable.
        log_likelihood : bool
            Whether to add the log density of each observation at each draw, which ``az.loo``
            needs. As in PyMC, a ``Potential`` is no part of it.

        Returns
        -------
        xarray.DataTree
            With the groups ``posterior``, ``observed_data`` and ``constant_data``, as ``pm.sample``
            returns them, and ``log_likelihood`` if asked. A group that would be empty is left out.
        """
        shape = whole("chains", chains), whole("draws", draws)
        if one_of("log_likelihood", log_likelihood, (True, False)) and not self._observed:
            raise ValueError("The model has no observed variable, so it has no log likelihood.")
        return self._draw(shape, np.random.default_rng(random_seed), log_likelihood)

    def _draw(
        self, shape: tuple[int, int], rng: np.random.Generator, log_likelihood: bool = False
    ) -> xr.DataTree:
        dims = {*_SAMPLE_DIMS, *(axis.name for axes in self._axes.values() for axis in axes)}
        if clashes := [name for name in self._nodes if name in dims]:
            raise ValueError(
                f"The draws cannot hold a variable named {listed(map(repr, clashes))}, since one "
                "of their dimensions has that name. Rename the variable in the model."
            )
        count, variables = shape[0] * shape[1], self._solved.density.graph.variables
        unknowns = [variable.unknown for variable in variables if log_likelihood]
        with self._progress:
            drawn = self._summaries.independent_draws(
                [*self._nodes.values(), *unknowns], count, rng
            )
            given = dict(zip(unknowns, drawn[len(self._nodes) :], strict=True))
            logs = pointwise(self._observed, given, count) if log_likelihood else {}
        pairs = zip(self._nodes.items(), drawn, strict=False)
        values = {name: x.reshape(count, *node.shape) for (name, node), x in pairs}
        groups = {
            group: self._model_axes.dataset(
                {name: x.reshape(shape + x.shape[1:]) for name, x in each.items()}, _SAMPLE_DIMS
            )
            for group, each in {"posterior": values, "log_likelihood": logs}.items()
        }
        for group, data in self._snapshot.data.items():
            groups[group] = self._model_axes.dataset(data).copy(deep=True)
        return xr.DataTree.from_dict({name: group for name, group in groups.items() if group})

    def predictive(self) -> NoReturn:
        """Refused, since only the model can say what its next observation is.

        Returns
        -------
        NoReturn
            Use ``pm.sample_posterior_predictive(solution.draw(), model)``.
        """
        raise ValueError(
            "A model of your own has no one next observation. Use "
            "pm.sample_posterior_predictive(solution.draw(), model)."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return self._snapshot.solved_again(*self._settings)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __repr__(self) -> str:
        """It works nothing out, so it states the error only once that is known."""
        known = [name for name in self._nodes if (name, _USUAL_PROB) in self._rows]
        waiting = [name for name in self._nodes if name not in known]
        if not set(waiting) <= set(self._deferred):
            return f"Solution({self.method} See summary() and error.)"
        note = f" Too large to summarise until summary() or error asks: {listed(waiting)}."
        return f"Solution({self.method} {self._accuracy(known)}{note * bool(waiting)})"

    @cached_property
    def _deferred(self) -> list[str]:
        if isinstance(self._solved, FieldIntegrated):
            return self._solved.counted.deferred
        return costs.deferred(self._solved.density)

    def _accuracy(self, names: Iterable[str]) -> str:
        errors = {
            name: _largest(rows for (owner, _), rows in self._rows.items() if owner == name)
            for name in names
        }
        poor = [name for name, error in errors.items() if (error > _ACCURATE).any()]
        rest = [error for name, error in errors.items() if name not in poor]
        of_moments, of_ends = np.max([_largest([]), *rest], axis=0)
        bound = f"below {rounded_up(of_moments)} posterior sds"
        if of_ends > of_moments:
            bound += f", and {rounded_up(of_ends)} at the ends of intervals"
        if not poor:
            return f"Error {bound}."
        worst = np.max(list(errors.values()))
        size = f"up to {rounded_up(worst)} posterior sds" if worst < np.inf else "unknown"
        others = f" Elsewhere it is {bound}." if rest else ""
        return f"Not accurate for {listed(poor)}, where the error is {size}.{others}"

    def _repr_html_(self) -> str:
        free = [variable.name for variable in self._solved.density.graph.variables]
        names = [name for name, n in self._nodes.items() if name in free or n.size <= _ROWS_SHOWN]
        summary = self._summary(names, _USUAL_PROB)
        cells = shown(summary[_COLUMNS])
        if "error" in summary:
            cells["error"] = list(map(rounded_up, summary["error"]))
        notes = [self.method, f"{self._accuracy(names)} lower and upper bound a 95% interval."]
        if left_out := [name for name in self._nodes if name not in names]:
            notes.append(f"summary() also lists {listed(left_out)}.")
        return html_card("Solution", cells, *notes)


def summarise(solution: Solution) -> None:
    """Work out the default summary, but for any Deterministic that would dominate its time."""
    for name in solution._nodes:
        if name not in solution._deferred:
            solution._progress.report(0)  # Looks at the clock.
            solution._rows_of(name, _USUAL_PROB)


def model_of(solution: Solution) -> Any:
    """The model as it was when it was solved, whatever ``pm.set_data`` has done since."""
    return solution._snapshot.model


def joint_draws(
    solution: Solution, names: list[str], count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """Independent draws of some variables, along the first axis."""
    nodes = [solution._nodes[name] for name in names]
    with solution._progress:
        values = solution._summaries.independent_draws(nodes, count, rng)
    return {
        name: value.reshape(count, *node.shape)
        for name, node, value in zip(names, nodes, values, strict=True)
    }


def error_of_draws(solution: Solution) -> float:
    """That of the integral, in posterior sds. A Deterministic, however steep, adds nothing."""
    return max(solution._solved.error, LEAST_ERROR)


def axes_of(solution: Solution, name: str) -> dict[str, list[Any] | None]:
    """A variable's dimensions, with their labels if the model gives any."""
    return {
        x.name: list(x.labels.to_numpy()) if x.has_coords else None for x in solution._axes[name]
    }


def rounded_up(error: float) -> str:
    """A bound to one digit, which rounding must not lower."""
    if not 0 < error < np.inf:
        return f"{error:g}"
    unit = 10 ** np.floor(np.log10(error))
    return f"{np.ceil(error / unit - 1e-9) * unit:.1g}"


def _largest(tables: Iterable[Array]) -> Array:
    """The largest error of a moment, and of an interval's end."""
    return np.vstack([np.full(2, LEAST_ERROR), *(rows[:, 4:] for rows in tables)]).max(axis=0)


def _method(solved: Integrated, summaries: Summaries) -> str:
    density = solved.density
    by_way: dict[str, list[Variable]] = {}
    for block in [*density.blocks, *density.predicted]:
        by_way.setdefault(block.description, []).extend(block.variables)
    if density.discrete:
        by_way[f"a sum over {len(density.states):,} values"] = density.discrete
    if density.continuous:
        by_way[solved.integral.description] = density.continuous
    clauses = [f"{listed(v.name for v in variables)} by {way}" for way, variables in by_way.items()]
    drawn = [
        name for name, each in summaries.quantities.items() if any(q.needs_draws for q in each)
    ]
    if drawn:
        clauses.append(f"{listed(drawn)} from weighted draws of these")
    return f"Solved {'; '.join(clauses)}. {solved.grounds.sentence}"

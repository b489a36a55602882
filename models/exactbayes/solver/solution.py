"""What ``solve`` returns."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
import pandas as pd
import xarray as xr

from .._core.arguments import one_of, probability, whole
from .._core.display import html_card
from .._core.posterior import ExactPosterior, own_stream, shown
from .._core.refusals import listed
from .._core.types import Distribution, Seed
from ..graph.node import Array, ancestors
from ..graph.reading.model import Variable
from .answers.axes import ModelAxes
from .answers.expressions import Expressions
from .answers.marginals import marginal
from .answers.pointwise import pointwise
from .answers.selection import Selection
from .answers.summaries import LEAST_ERROR, Summaries
from .answers.summary_table import COLUMNS, SummaryTable
from .answers.summary_table import rounded_up as rounded_up
from .field.route import FieldIntegrated
from .field.summaries import FieldSummaries
from .integration import Integrated
from .progress import Progress
from .snapshot import Snapshot

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

#: A notebook shows no more rows than this, so a larger Deterministic is not worked out for it.
_ROWS_SHOWN = 40
_SAMPLE_DIMS = ("chain", "draw")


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
        self._solved, self._progress, self._seed = solved, progress, seed
        nodes = {
            variable.name: variable.value for variable in graph.variables
        } | graph.deterministics
        self._nodes = {
            name: n for name, n in nodes.items() if n.size and graph.chance not in n.unknowns
        }
        kind: Any = FieldSummaries if isinstance(solved, FieldIntegrated) else Summaries
        self._summaries: Summaries = kind(solved, self._nodes, seed)
        self._model_axes = ModelAxes(model)
        self._axes = {name: self._model_axes.of(name, n.shape) for name, n in self._nodes.items()}
        self._marginals = {
            name: marginal(Selection.whole(name, self._axes[name]), n, self._summaries)
            for name, n in self._nodes.items()
        }
        self._expressions = Expressions(model, solved, self._summaries, self._marginals)
        self._table = SummaryTable(self._marginals, progress)
        self._observed = {rv.name: graph.factors[rv.name] for rv in model.observed_RVs}
        is_proper = all(variable.normalised for variable in graph.variables)
        self.log_evidence: float | None = solved.integral.log_evidence if is_proper else None
        self.method: str = _method(solved, self._summaries)
        self.is_proved: bool = solved.grounds.is_proved

    @property
    def error(self) -> float:
        """An estimated bound on the error of every number in ``summary``, in posterior sds.

        It covers the 95% intervals, and any other quantiles that ``summary`` has shown.
        """
        for name in self._nodes:
            self._table.rows(name)
        return self._table.error

    def marginals(self) -> dict[str, Distribution]:
        """The distribution of each variable by itself.

        Returns
        -------
        dict
            By name, distributions with the methods of SciPy's frozen ones, which answer for each
            element. Each also has ``error``, for its mean and sd in posterior sds, ``cdf_error`` in
            probability, and ``ppf_error(q)`` in its own units. Index one by position or by label,
            as in ``["b"][0]`` or ``["b"]["north"]``, for the distribution of some elements.
        """
        return dict(self._marginals)

    def marginal(self, expression: Any) -> Distribution:
        """The distribution of an expression in the model's variables, with no new solve.

        It is what a ``Deterministic`` would have had, given the data that the model was solved
        with. A copy of the model serves as well as the model itself: its variables are matched by
        name, and must be defined alike.

        Parameters
        ----------
        expression : tensor or str
            Any function of the free variables, the Deterministics and the ``pm.Data``, such as
            ``model["a"] - model["b"]``. Or the name of a variable, or of a row of ``summary``.

        Returns
        -------
        distribution
            As in ``marginals``, with its own ``error``. The mean of an event is its probability.

        Raises
        ------
        ValueError
            If the expression is of another model, holds an observed variable, or makes a random
            draw of its own.

        Examples
        --------
        >>> import pymc as pm
        >>> import exactbayes as eb
        >>> with pm.Model() as model:
        ...     p = pm.Beta("p", 1, 1, shape=2)
        ...     y = pm.Binomial("y", 10, p, observed=[7, 4])
        >>> exact = eb.solve(model, random_seed=0)
        >>> print(exact.marginal(p[0] - p[1]).mean().round(3))
        0.25
        >>> print(exact.marginal(p[0] > p[1]).mean().round(3))
        0.901
        """
        with self._progress:
            return self._expressions(expression)

    def summary(
        self,
        prob: float = 0.95,
        *,
        var_names: str | Iterable[str] | None = None,
        quantiles: float | Iterable[float] | None = None,
    ) -> pd.DataFrame:
        """Each element's mean, sd and equal-tailed credible interval.

        Parameters
        ----------
        prob : float
            The probability that the interval holds.
        var_names : str or list of str, optional
            The variables to list, in this order. By default, all.
        quantiles : float or list of float, optional
            Probabilities at which to give further quantiles: 0.5 adds the median, as ``"50%"``.

        Returns
        -------
        pandas.DataFrame
            A row for each element, with the columns ``mean``, ``sd``, ``lower`` and ``upper``, and
            one for each of the ``quantiles``. If some mean or sd cannot be had to 0.02 posterior
            sds, or some quantile or end of an interval to 0.1, a column ``error`` gives each
            row's bound.
        """
        names = list(self._nodes) if var_names is None else _as_list(var_names)
        if unknown := [n for n in names if not isinstance(n, str) or n not in self._nodes]:
            raise ValueError(
                f"var_names must be among {listed(map(repr, self._nodes))}; got {unknown[0]!r}."
            )
        levels = [probability("quantiles", q) for q in _as_list(quantiles)]
        return self._table.frame(_distinct(names), probability("prob", prob), _distinct(levels))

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
            Makes the result repeatable. Different models give independent draws even with one seed.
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
        return self._draw(shape, own_stream(random_seed, self._contents()), log_likelihood)

    def _contents(self) -> Iterable[Any]:
        nodes = ancestors(self._solved.density.graph.terms)
        return (node.value for node in nodes if node.is_constant)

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

    def loo(self, var_name: str | None = None) -> "ELPDData":
        """Leave-one-out cross-validation: each row's log density, given all the other rows.

        Where it can, it takes each row out of the integral itself. Otherwise it reweights draws.
        A row whose score is still not accurate is left out of the model, which is solved again.

        Parameters
        ----------
        var_name : str, optional
            The observed variable whose rows are left out. It is needed if there are several.

        Returns
        -------
        arviz.ELPDData
            As ``az.loo`` returns it, for ``az.compare``. It also has ``method``, and bounds in
            nats on its numerical errors: ``error`` for ``elpd``, and ``error_i`` for ``elpd_i``.

        Raises
        ------
        NotSolvableError
            If the rows cannot be left out one at a time, or if that would take too long.

        Examples
        --------
        >>> import pymc as pm
        >>> import exactbayes as eb
        >>> with pm.Model() as model:
        ...     y = pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=[1, 1, 0])
        >>> print(eb.solve(model, random_seed=0).loo().elpd_i.values.round(3))
        [-0.693 -0.693 -1.386]
        """
        from .loo.leave_one_out import leave_one_out  # It loads ArviZ, which a solve does not need.

        with self._progress:
            return leave_one_out(
                model_of(self), self._solved, self._summaries, var_name, self._seed
            )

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
        known = [name for name in self._nodes if self._table.has_usual_rows(name)]
        waiting = [name for name in self._nodes if name not in known]
        if not set(waiting) <= set(self._summaries.deferred):
            return f"Solution({self.method} See summary() and error.)"
        note = f" Too large to summarise until summary() or error asks: {listed(waiting)}."
        return f"Solution({self.method} {self._table.accuracy(known)}{note * bool(waiting)})"

    def _repr_html_(self) -> str:
        free = [variable.name for variable in self._solved.density.graph.variables]
        names = [name for name, n in self._nodes.items() if name in free or n.size <= _ROWS_SHOWN]
        summary = self._table.frame(names)
        cells = shown(summary[COLUMNS])
        if "error" in summary:
            cells["error"] = list(map(rounded_up, summary["error"]))
        accuracy = self._table.accuracy(names)
        notes = [self.method, f"{accuracy} lower and upper bound a 95% interval."]
        if left_out := [name for name in self._nodes if name not in names]:
            notes.append(f"summary() also lists {listed(left_out)}.")
        return html_card("Solution", cells, *notes)


def summarise(solution: Solution) -> None:
    """Work out the default summary, but for any Deterministic that would dominate its time."""
    for name in solution._nodes:
        if name not in solution._summaries.deferred:
            solution._progress.report(0)  # Looks at the clock.
            solution._table.rows(name)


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
    return {axis.name: axis.coords for axis in solution._axes[name]}


def _as_list(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if pd.api.types.is_list_like(given) else [given]


def _distinct[T](items: list[T]) -> list[T]:
    return list(dict.fromkeys(items))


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

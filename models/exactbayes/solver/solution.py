"""What ``solve`` returns."""

import pickle
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np
import pandas as pd

from .._core.arguments import probability, whole
from .._core.display import html_card, show_to_error
from .._core.posterior import as_tree
from .._core.types import Distribution, Seed
from .answers.marginals import marginal
from .answers.sampling import independent_draws
from .answers.summaries import LEAST_ERROR, Summaries
from .errors import listed
from .graph.model import Variable
from .integration.strategy import Integrated
from .progress import Progress

if TYPE_CHECKING:
    import xarray as xr


class Solution:
    """The posterior of a PyMC model, as ``solve`` returns it.

    It covers the free variables and the Deterministics, by the model's own names and coords, given
    the data that the model held when it was solved.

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

    def __init__(self, model: Any, solved: Integrated, progress: Progress, seed: int) -> None:
        graph = solved.density.graph
        self._model, self._solved, self._progress = _snapshot(model), solved, progress
        nodes = {
            variable.name: variable.value for variable in graph.variables
        } | graph.deterministics
        self._nodes = {
            name: n for name, n in nodes.items() if n.size and graph.chance not in n.unknowns
        }
        self._summaries = Summaries(solved, self._nodes, seed)
        self._marginals = {
            name: marginal(name, n, self._summaries) for name, n in self._nodes.items()
        }
        self._dims = {
            name: _dims(model, name, len(node.shape)) for name, node in self._nodes.items()
        }
        self._coords = {
            dim: _labels(labels) for dim, labels in model.coords.items() if labels is not None
        }
        is_proper = all(variable.normalised for variable in graph.variables)
        self.log_evidence: float | None = solved.integral.log_evidence if is_proper else None
        self.method: str = _method(solved, self._summaries)
        self.is_proved: bool = solved.grounds.is_proved

    @cached_property
    def error(self) -> float:
        """An estimated bound on the error of every mean and sd, in posterior sds."""
        with self._progress:
            return max([LEAST_ERROR, *(float(np.max(m.error)) for m in self._marginals.values())])

    def marginals(self) -> dict[str, Distribution]:
        """The distribution of each variable by itself.

        Returns
        -------
        dict
            By name, distributions with the methods of SciPy's frozen ones, which answer for each
            element. Each also has ``error``, for its mean and sd, and ``cdf_error``.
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
        """
        return self._summary(list(self._marginals), probability("prob", prob))

    def _summary(self, names: list[str], prob: float) -> pd.DataFrame:
        index, rows = [], []
        with self._progress:
            for name in names:
                each = self._marginals[name]
                labels = [
                    self._coords.get(d, range(n))
                    for d, n in zip(self._dims[name], each.shape, strict=True)
                ]
                places = (", ".join(map(str, place)) for place in product(*labels))
                index += [f"{name}[{place}]" if each.shape else name for place in places]
                rows.append(np.reshape([each.mean(), each.std(), *each.interval(prob)], (4, -1)).T)
        return pd.DataFrame(np.vstack(rows), index=index, columns=["mean", "sd", "lower", "upper"])

    def draw(self, draws: int = 1000, chains: int = 4, random_seed: Seed = None) -> "xr.DataTree":
        """Independent draws from the joint posterior.

        Parameters
        ----------
        draws : int
            The number of draws in each chain.
        chains : int
            The number of chains.
        random_seed : int or numpy.random.Generator, optional
            Makes the result repeatable.

        Returns
        -------
        xarray.DataTree
            With the group ``posterior``, as ArviZ and PyMC read it.
        """
        shape = whole("chains", chains), whole("draws", draws)
        nodes, rng = list(self._nodes.values()), np.random.default_rng(random_seed)
        with self._progress:
            values = independent_draws(self._solved, nodes, shape[0] * shape[1], rng)
        posterior = {
            name: value.reshape(shape + node.shape)
            for (name, node), value in zip(self._nodes.items(), values, strict=True)
        }
        return as_tree({"posterior": posterior}, self._dims, self._coords)

    def __repr__(self) -> str:
        return f"Solution({self.method} Error below {self.error:.1g} posterior sds.)"

    def _repr_html_(self) -> str:
        free = [variable.name for variable in self._solved.density.graph.variables]
        names = [name for name, node in self._nodes.items() if name in free or node.size <= 40]
        summary = self._summary(names, 0.95)
        # Enough digits to tell the ends apart, however far from zero they lie.
        steps = np.fmin(summary["sd"], summary["upper"] - summary["lower"]) / 100
        rows = [
            [show_to_error(x, step) for x in row]
            for row, step in zip(summary.to_numpy(), steps, strict=True)
        ]
        notes = [
            self.method,
            f"Error below {self.error:.1g} posterior sds; lower and upper bound a 95% interval.",
        ]
        if left_out := [name for name in self._nodes if name not in names]:
            notes.append(f"summary() also lists {listed(left_out)}.")
        return html_card("Solution", pd.DataFrame(rows, summary.index, summary.columns), *notes)


def model_of(solution: Solution) -> Any:
    """The model as it was when it was solved, whatever ``pm.set_data`` has done since."""
    return solution._model


def _snapshot(model: Any) -> Any:
    if model.data_vars:
        with suppress(pickle.PicklingError, TypeError, RecursionError):
            return pickle.loads(cloudpickle.dumps(model))
    return model


def _dims(model: Any, name: str, ndim: int) -> tuple[str, ...]:
    named = [*model.named_vars_to_dims.get(name, ()), *[None] * ndim][:ndim]
    return tuple(f"{name}_dim_{axis}" if dim is None else dim for axis, dim in enumerate(named))


def _labels(labels: Any) -> Any:
    return pd.Index(list(labels), tupleize_cols=False).to_numpy()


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

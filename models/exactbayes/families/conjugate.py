"""The public face that every conjugate prior shares. The mathematics is in its ``Family``."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._core.arguments import align_columns, whole
from .._core.data import read_table
from .._core.display import html_card
from .._core.posterior import ExactPosterior, as_tree
from .._core.types import Data, Distribution, Seed, Unknowns
from .._numerics.distributions import Marginal
from .._numerics.predictive import ContinuousPredictive, DiscretePredictive
from .contract import Family, Hyperparameters, family_of

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Conjugate(ExactPosterior, Hyperparameters):
    """A prior whose posterior has the same type.

    Row data, such as ``trials``, ``se`` or ``X``, stand beside ``y`` as keywords. So does
    ``missing="impute"``, which sums out the gaps in ``y``.
    """

    def update(self, y: Data, **row_data: Data) -> Self:
        """The exact posterior, given these data.

        Parameters
        ----------
        y : array-like
            The data. Rows are observations.
        **row_data
            The ``trials``, ``exposure``, ``se`` or ``X`` of each row, if the model has them. Pass
            ``missing="impute"`` to sum out missing values in ``y``.

        Returns
        -------
        Self
            The posterior. It has the prior's type, so it can be updated again.
        """
        family = family_of(self).adapted(row_data)
        data = family.read(y, **row_data)
        return family.updated(data).named(data.columns).prior if len(data) else self

    def log_evidence(self, y: Data, **row_data: Data) -> float:
        """The log marginal likelihood, log p(y), with the unknowns integrated out.

        Parameters
        ----------
        y : array-like
            The data. Rows are observations.
        **row_data
            As for ``update``.

        Returns
        -------
        float
            The larger it is, the better the prior predicted the data.
        """
        family = _proper_family(self, "evidence").adapted(row_data)
        return family.evidence_of(family.read(y, **row_data))

    def predictive(self, **row_data: Data) -> Distribution:
        """The distribution of the next observation.

        Parameters
        ----------
        **row_data
            Its ``trials``, ``exposure``, ``se`` or ``X``. Several rows give a distribution for
            each.

        Returns
        -------
        ContinuousPredictive or DiscretePredictive
            With the methods of a frozen SciPy distribution.
        """
        family = _proper_family(self, "predictive").adapted(row_data)
        row_data, by_row = family.tidy_row_data(row_data), {}
        for name in [name for name, values in row_data.items() if np.ndim(values)]:
            wide = name in family.row_data_dims
            table = by_row[name] = read_table(row_data[name], name, width=None if wide else 1)
            row_data[name] = table.values if wide else table.values[:, 0]
        frozen = family.predictive(**row_data)
        kind = DiscretePredictive if family.discrete else ContinuousPredictive
        # One column of labels has a predictive of its own, which hands this one their codes.
        categories = family.categories if family.multivariate else None
        return kind(frozen, family.width, self.columns, by_row, categories)

    def marginals(self) -> dict[str, Marginal]:
        """The distribution of each unknown by itself.

        Returns
        -------
        dict of Marginal
            By name. That of a vector answers for each element, and that of a matrix for its
            diagonal.
        """
        return _proper_family(self, "marginals").marginals()

    def logpdf(self, **unknowns: Any) -> Any:
        """The joint log density of the unknowns.

        Parameters
        ----------
        **unknowns
            A value for each unknown, by name, such as ``mu=0, precision=2``.

        Returns
        -------
        float or numpy.ndarray
            The log density at those values.
        """
        family = _proper_family(self, "density")
        if set(unknowns) != set(family.unknowns):
            raise TypeError(f"logpdf takes {list(family.unknowns)}, got {list(unknowns)}.")
        by_part = [
            align_columns(part.prior.columns, **own)[1]
            if part.multivariate and part.prior.columns is not None
            else own
            for (_, part), own in zip(family.parts, family.split(unknowns), strict=True)
        ]
        unknowns = family.joined(by_part)
        arrays = {name: np.asarray(value, dtype=float) for name, value in unknowns.items()}
        for name, array in arrays.items():
            own = tuple(len(family.coords[dim]) for dim in family.unknowns[name])
            if own and array.shape[-len(own) :] != own:
                raise ValueError(f"{name} has shape {array.shape}, but it must end in {own}.")
        return np.asarray(family.logpdf(arrays))[()]

    def _contents(self) -> list[Any]:
        return [self]

    def _draw(self, shape: tuple[int, int], rng: np.random.Generator) -> "xr.DataTree":
        family = _proper_family(self, "draws")
        unknowns = family.with_derived(family.draw(shape, rng))
        return as_tree({"posterior": unknowns}, family.dims, family.coords)

    def simulate(self, n: int, random_seed: Seed = None, **row_data: Data) -> tuple[Unknowns, Any]:
        """Draw the unknowns from this distribution, and then a data set given them.

        Parameters
        ----------
        n : int
            The number of observations.
        random_seed : int or numpy.random.Generator, optional
            Makes the result repeatable.
        **row_data
            The ``trials``, ``exposure``, ``se`` or ``X`` of each row, if the model has them.

        Returns
        -------
        tuple
            ``(parameters, y)``: a dict of the unknowns' values, and the data.
        """
        family = _proper_family(self, "draws").adapted(row_data)
        n, rng = whole("n", n, minimum=0), np.random.default_rng(random_seed)
        unknowns = family.draw((), rng)
        y = family.sample(unknowns, n, family.read_row_data(n, **row_data), rng)
        return family.with_derived(unknowns), family.decode(y)

    def _repr_html_(self) -> str:
        if family_of(self).proper:
            return super()._repr_html_()
        return html_card(repr(self), None, "improper")

    def _element_labels(self, name: str, size: int) -> list[Hashable]:
        family = family_of(self)
        return family.coords[family.dims[name][0]]


def _proper_family(prior: Conjugate, wanted: str) -> Family[Any]:
    family = family_of(prior)
    family.require_proper(wanted)
    return family

"""What every posterior offers, exact or fitted."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from .arguments import probability, whole
from .display import html_card, show_to_error
from .types import Data, Distribution, Seed, Unknowns
from .value import Value, fields_of

if TYPE_CHECKING:
    import xarray as xr


@runtime_checkable
class Prior(Protocol):
    """A model of data, which can learn from them and simulate them."""

    def update(self, y: Data) -> Any: ...

    def simulate(self, n: int, random_seed: Seed = None) -> tuple[Unknowns, Any]: ...


class Posterior(ABC):
    @abstractmethod
    def marginals(self) -> dict[str, Distribution]:
        """The distribution of each unknown by itself.

        Returns
        -------
        dict
            By name, distributions with the methods of SciPy's frozen ones. Those of a vector answer
            for each element.
        """

    @abstractmethod
    def predictive(self) -> Distribution:
        """The distribution of the next observation.

        Returns
        -------
        distribution
            With the methods of a frozen SciPy distribution.
        """

    def _element_labels(self, name: str, size: int) -> list[Hashable]:
        """What the elements of a vector unknown are called."""
        return list(range(size))

    def _summarised(self) -> dict[str, Distribution]:
        """The marginals that ``summary`` lists."""
        return self.marginals()

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Each unknown's mean, sd and equal-tailed credible interval.

        Parameters
        ----------
        prob : float
            The probability that the interval holds.

        Returns
        -------
        pandas.DataFrame
            A row for each unknown, with the columns ``mean``, ``sd``, ``lower`` and ``upper``.
        """
        tail = (1 - probability("prob", prob)) / 2
        rows = {}
        for name, marginal in self._summarised().items():
            values = np.transpose(
                [marginal.mean(), marginal.std(), marginal.ppf(tail), marginal.ppf(1 - tail)]
            )
            if values.ndim == 1:
                rows[name] = values
            else:
                labels = self._element_labels(name, len(values))
                rows |= {f"{name}[{label}]": row for label, row in zip(labels, values, strict=True)}
        return pd.DataFrame(
            list(rows.values()), index=list(rows), columns=["mean", "sd", "lower", "upper"]
        )

    def _repr_html_(self) -> str:
        return html_card(repr(self), shown(self.summary()), "lower and upper bound a 95% interval")


class ExactPosterior(Posterior):
    def draw(self, draws: int = 1000, chains: int = 4, random_seed: Seed = None) -> "xr.DataTree":
        """Independent draws of the unknowns, from their joint posterior.

        Parameters
        ----------
        draws : int
            The number of draws in each chain.
        chains : int
            The number of chains.
        random_seed : int or numpy.random.Generator, optional
            Makes the result repeatable. Different posteriors give independent draws even with one
            seed. Equal ones give equal draws, unless they share one generator.

        Returns
        -------
        xarray.DataTree
            With the group ``posterior``, as ArviZ and PyMC read it.
        """
        shape = whole("chains", chains), whole("draws", draws)
        return self._draw(shape, own_stream(random_seed, self._contents()))

    @abstractmethod
    def _contents(self) -> Iterable[Any]:
        """The priors and arrays that set this posterior apart from others."""

    @abstractmethod
    def _draw(self, shape: tuple[int, int], rng: np.random.Generator) -> "xr.DataTree": ...


def own_stream(random_seed: Seed, contents: Iterable[Any]) -> np.random.Generator:
    """Random numbers that depend on what is drawn from, as well as on the seed.

    If two posteriors shared them, their draws would rise and fall together, and the difference of
    the two would be far too narrow.
    """
    seed = int(np.random.default_rng(random_seed).integers(2**63))
    return np.random.default_rng([seed, *map(_checksum, contents)])


def _checksum(content: Any) -> int:
    """Of its numbers, to twelve digits: the last ones differ from one processor to another."""
    if isinstance(content, Value):
        content = fields_of(content)
    if isinstance(content, Mapping):
        return zlib.crc32(np.array([*map(_checksum, content.values())], np.int64).tobytes())
    if not isinstance(content, int | float | np.ndarray):
        return 0
    fractions, exponents = np.frexp(np.asarray(content, float))
    return zlib.crc32(exponents.tobytes(), zlib.crc32(fractions.round(12).tobytes()))


def shown(summary: pd.DataFrame) -> pd.DataFrame:
    """With enough digits to tell each row's ends apart, however far from zero they lie."""
    steps = np.fmin(summary["sd"], (summary["upper"] - summary["lower"]).replace(0, np.nan)) / 100
    pairs = zip(summary.to_numpy(), steps, strict=True)
    rows = [[show_to_error(x, step) for x in row] for row, step in pairs]
    return pd.DataFrame(rows, summary.index, summary.columns)


def element_labels(posterior: Posterior, name: str, size: int) -> list[Hashable]:
    """What a posterior calls the elements of a vector unknown."""
    return posterior._element_labels(name, size)


def as_tree(
    groups: Mapping[str, Unknowns],
    dims: Mapping[str, tuple[str, ...]] | None = None,
    coords: Mapping[str, Any] | None = None,
) -> "xr.DataTree":
    """Groups of ``(chain, draw, ...)`` arrays as the DataTree that ArviZ reads."""
    import xarray as xr

    datasets = {}
    for group, variables in groups.items():
        dataset = xr.Dataset(
            {
                name: (("chain", "draw", *(dims or {}).get(name, ())), values)
                for name, values in variables.items()
            }
        )
        datasets[group] = dataset.assign_coords(
            {dim: (coords or {}).get(str(dim), np.arange(n)) for dim, n in dataset.sizes.items()}
        )
    return xr.DataTree.from_dict(datasets)

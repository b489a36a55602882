"""What every conjugate family shares. A family supplies its formulas, and gets the rest."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from .._arguments import whole
from .._data import Table, column_labels, read_table
from .._display import html_card
from .._posterior import Posterior, as_tree
from .._types import Columns, Data, Distribution, Floats, Seed, Unknowns
from .._value import Value
from .columns import align_columns
from .predictive import predictive_from

if TYPE_CHECKING:
    import xarray as xr

type Shape = tuple[int, ...]

_LARGEST_VALUE = 1e150


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Conjugate(Posterior, Value):
    """A prior whose posterior has the same type.

    The formulas see data as ``rows``: an array whose last axis holds the columns of ``y``, then
    any facts about the row, such as ``trials``.

    Mixtures hold many clusters' posteriors in one instance, whose hyperparameters have a leading
    axis. So ``_draw``, ``_sample``, ``_log_likelihood`` and ``_predictive`` must broadcast.
    """

    #: The names of the data's columns, once known. Named data are matched to them.
    columns: Columns = field(default=None, repr=False)

    #: The unknowns that ``logpdf`` takes, each with the names of its own axes.
    _unknowns: ClassVar[dict[str, tuple[str, ...]]]
    #: The keywords that may stand beside ``y``.
    _facts: ClassVar[tuple[str, ...]] = ()
    _multivariate: ClassVar[bool] = False
    _discrete: ClassVar[bool] = False

    def update(self, y: Data, **facts: Data) -> Self:
        """The exact posterior, which can be updated again."""
        table, rows = self._read(y, **facts)
        if len(table) == 0:
            return self
        return self._updated(rows)._replace(columns=table.columns)

    def log_evidence(self, y: Data, **facts: Data) -> float:
        """log p(y), with the unknowns integrated out."""
        self._require_proper("evidence")
        rows = self._read(y, **facts)[1]
        if len(rows) == 0:
            return 0.0
        return float(self._log_evidence(rows))

    def predictive(self, **facts: Data) -> Distribution:
        """The distribution of the next observation."""
        self._require_proper("predictive")
        self._refuse_other_facts(facts)
        rows = {name: read_table(v, name, width=1) for name, v in facts.items() if np.ndim(v)}
        frozen = self._predictive(**facts | {name: t.values[:, 0] for name, t in rows.items()})
        return predictive_from(frozen, self._width, self.columns, self._discrete, rows)

    def marginals(self) -> dict[str, Distribution]:
        """Each unknown's SciPy distribution: elementwise for a vector, a matrix's diagonal."""
        self._require_proper("marginals")
        return self._marginals()

    def logpdf(self, **unknowns: Any) -> Any:
        """The joint log density of the unknowns."""
        self._require_proper("density")
        if set(unknowns) != set(self._unknowns):
            raise TypeError(f"logpdf takes {list(self._unknowns)}, got {list(unknowns)}.")
        if self._multivariate and self.columns is not None:
            unknowns = align_columns(self.columns, **unknowns)[1]
        arrays = {name: np.asarray(value, dtype=float) for name, value in unknowns.items()}
        for name, array in arrays.items():
            own = tuple(len(self._coords()[dim]) for dim in self._unknowns[name])
            if own and array.shape[-len(own) :] != own:
                raise ValueError(f"{name} has shape {array.shape}, but it must end in {own}.")
        return np.asarray(self._logpdf(arrays))[()]

    def draw(self, draws: int = 1000, chains: int = 4, random_seed: Seed = None) -> "xr.DataTree":
        """Independent exact draws, as the DataTree that ArviZ reads."""
        self._require_proper("draws")
        size = whole("chains", chains), whole("draws", draws)
        unknowns = self._with_derived(self._draw(size, np.random.default_rng(random_seed)))
        return as_tree({"posterior": unknowns}, self._dims(), self._coords())

    def simulate(self, n: int, random_seed: Seed = None, **facts: Data) -> tuple[Unknowns, Any]:
        """``(parameters, y)`` from the joint distribution, with ``n`` observations."""
        self._require_proper("draws")
        n, rng = whole("n", n, minimum=0), np.random.default_rng(random_seed)
        unknowns = self._draw((), rng)
        y = self._sample(unknowns, self._read_facts(n, **facts), rng)
        return self._with_derived(unknowns), y

    def _repr_html_(self) -> str:
        return super()._repr_html_() if self._proper else html_card(repr(self), None, "improper")

    # What a family supplies.

    @abstractmethod
    def _updated(self, rows: Floats) -> Self:
        """The posterior after at least one row."""

    @abstractmethod
    def _log_evidence(self, rows: Floats) -> float: ...

    @abstractmethod
    def _marginals(self) -> dict[str, Distribution]: ...

    @abstractmethod
    def _predictive(self, **facts: Any) -> Distribution: ...

    @abstractmethod
    def _logpdf(self, unknowns: Unknowns) -> Floats: ...

    @abstractmethod
    def _draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        """Draws of the unknowns, with ``size`` as their leading axes."""

    @abstractmethod
    def _sample(self, unknowns: Unknowns, facts: Floats, rng: np.random.Generator) -> Any:
        """One observation for each row of ``facts``, which has no columns if there are none."""

    @abstractmethod
    def _log_likelihood(self, unknowns: Unknowns, rows: Floats) -> Floats:
        """log p(row | unknowns), broadcasting the leading axes of both."""

    # What a family may change.

    @property
    def _width(self) -> int:
        return 1

    @property
    def _proper(self) -> bool:
        return True

    def _with_derived(self, unknowns: Unknowns) -> Unknowns:
        if "precision" in unknowns:
            return unknowns | {"sigma": unknowns["precision"] ** -0.5}
        return unknowns

    def _read(self, y: Data, **facts: Data) -> tuple[Table, Floats]:
        """The checked data, and its ``rows``."""
        self._refuse_other_facts(facts)
        table = read_table(y, width=self._width, columns=self.columns)
        if (largest := np.abs(table.values).max(initial=0)) > _LARGEST_VALUE:
            raise ValueError(
                f"y reaches {largest:g}, and squares overflow beyond {_LARGEST_VALUE:g}. "
                "Rescale it or, if that value marks a gap, drop its row."
            )
        return table, table.values

    def _read_facts(self, n: int, **facts: Data) -> Floats:
        """The checked facts of ``n`` rows whose ``y`` is not known, one column a fact."""
        placeholder = np.zeros((n, self._width))
        return self._read(placeholder, **facts)[1][:, self._width :]

    def _select(self, positions: list[int]) -> Self:
        """The family that some of the columns follow."""
        return self

    def _dims(self) -> dict[str, tuple[str, ...]]:
        return self._unknowns | {"sigma": self._unknowns.get("precision", ())}

    def _coords(self) -> dict[str, list[Hashable]]:
        labels = column_labels(self.columns, self._width)
        if self.columns is not None:
            labels = [str(label) for label in labels]
        return {dim: labels for dims in self._unknowns.values() for dim in dims}

    def _element_labels(self, name: str, size: int) -> list[Hashable]:
        return self._coords()[self._dims()[name][0]]

    # Helpers.

    def _take(self, index: Any) -> Self:
        """Some of the posteriors that a batched instance holds."""
        return self._replace(**{name: value[index] for name, value in self._fields().items()})

    def _require_proper(self, wanted: str) -> None:
        if not self._proper:
            raise ValueError(
                f"{self!r} is improper, so it has no {wanted}. "
                "Update it with at least two different values first."
            )

    def _refuse_other_facts(self, facts: dict[str, Data]) -> None:
        for name in facts.keys() - self._facts:
            raise TypeError(f"{type(self).__name__} takes no keyword {name!r}.")

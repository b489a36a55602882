"""A mixture whose terms are written out, so that it can be conditioned on some of its columns."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._core.data import column_labels, read_points
from ..._core.docstrings import scipy_docstrings
from ..._core.types import Columns, Data, Floats, Ints, Seed
from ..._numerics.chunks import chunks
from ...families.contract import Family
from ..answers.points import Points
from ..cells.coding import Coding
from ..cells.intervals import Intervals
from .columns import tails_in_units
from .methods import MixtureDistribution, TailQuery
from .terms import FEWEST_SPLIT, TERMS_AT_ONCE, MixtureTerms


@dataclass(frozen=True, eq=False)
class Known:
    """The values that are given, with labels as their codes: one row a distribution."""

    columns: list[int] = field(default_factory=list)
    values: Floats = field(default_factory=lambda: np.empty((1, 0)))
    shape: tuple[int, ...] = ()
    #: The user's labels for the rows.
    index: pd.Index | None = None

    def flattened(self, x: Data) -> tuple[Data, tuple[int, ...] | None]:
        """One column's values, and their shape if they are a grid to broadcast against the rows."""
        if not (self.shape and isinstance(x, np.ndarray | list) and np.ndim(x) > 1):
            return x, None
        if np.shape(x) == (*self.shape, 1) != (1, 1):
            raise ValueError(
                f"Values of the shape {np.shape(x)} could be one for each row given, or a grid. "
                f"Pass the shape {self.shape} for the first, or {2 * self.shape} for the second."
            )
        return np.ravel(x), np.shape(x)

    def require_same_index(self, x: Data) -> None:
        labelled = isinstance(x, pd.Series | pd.DataFrame) and self.index is not None
        if labelled and len(x) == len(self.values) and not x.index.equals(self.index):
            raise ValueError(
                "These values and the rows that were given have different indexes. Put them in "
                "one order, or pass .to_numpy() to pair them by position."
            )


@scipy_docstrings
@dataclass(frozen=True, eq=False, repr=False)
class MixtureDensity(MixtureDistribution):
    """One draw of a mixture's density, as ``MixtureFit.functional`` passes it to a function.

    It has ``pdf`` and ``logpdf`` (or ``pmf`` and ``logpmf``), ``rvs``, ``marginal`` and ``given``,
    and in one column the rest of SciPy's methods. All are in the data's own units.

    Examples
    --------
    >>> import exactbayes as eb
    >>> fit = eb.fit_mixture(eb.datasets.galaxies(), random_seed=1)
    >>> def spread(density: eb.MixtureDensity):
    ...     return density.ppf(0.75) - density.ppf(0.25)
    >>> fit.functional(spread, draws=20, random_seed=1).shape
    (20,)
    """

    _terms: MixtureTerms
    #: Of the whole table.
    _whole: Coding
    _row_data: dict[str, Data]
    _wanted: list[int]
    _known: Known
    #: The fewest points in an integral over intervals and labels.
    _fewest: int = field(default=FEWEST_SPLIT, kw_only=True)

    def marginal(self, columns: Hashable | list[Hashable]) -> Self:
        """The distribution of some of the columns, with the others integrated out.

        Parameters
        ----------
        columns : label or list of labels
            The columns to keep, by name or else by position.

        Returns
        -------
        Self
            The distribution of those columns.
        """
        return replace(self, _wanted=[self._wanted[at] for at in self._positions(columns)])

    def given(self, x: Data) -> Self:
        """The distribution of the other columns, given the values of some.

        Parameters
        ----------
        x : pandas.DataFrame or dict
            Values of some of the columns, such as ``{"age": [20, 40]}``. None may be missing.

        Returns
        -------
        Self
            It holds one distribution for each row of ``x``.
        """
        labels = column_labels(self.columns, self._family.width)
        frame, shape = _as_rows(x, labels)
        columns = [self._wanted[at] for at in self._positions(list(frame), "The columns of x")]
        if len(columns) == len(self._wanted):
            raise ValueError(f"x holds all of {labels}. Leave out the ones that you ask about.")
        coding = self._whole.select(columns)
        family = coding.table
        frame = frame.set_axis(column_labels(family.prior.columns, len(columns)), axis=1)
        points = Points.read(frame, coding, self._row_data_for(family))
        points.require_possible("the other columns have no distribution given it")

        known, index = self._known, frame.index if isinstance(x, pd.Series | pd.DataFrame) else None
        known.require_same_index(x)
        (earlier, later), shape = _paired(known.shape, shape)
        values = np.hstack([known.values[earlier], points.data.y[later]])
        known = Known(
            known.columns + columns, values, shape, known.index if index is None else index
        )
        given = replace(
            self, _wanted=[at for at in self._wanted if at not in columns], _known=known
        )
        if not given._conditions.possible.all():
            raise ValueError("x contradicts what was given before, as no fitted row does.")
        return given

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        """Independent draws.

        After ``given`` with several rows, ``size`` must end in the number of those rows.
        """
        known, rng = self._known, np.random.default_rng(random_state)
        shape = known.shape if size is None else tuple(np.atleast_1d(size).tolist())
        if known.shape and shape[-1:] != known.shape:
            raise ValueError(f"size must end in {known.shape[0]}, the rows given; got {size}.")
        count, width = int(np.prod(shape)) // max(len(known.values), 1), len(self._wanted)
        z = np.empty((count, len(known.values), self._whole.width))
        for row in range(len(known.values)):
            z[:, row] = self._conditioned(np.array([row])).sample(self._whole.width, count, rng)
        y = self._coding.values(z).reshape(shape + (width,) * (width > 1))
        return self._coding.decoded(y[()])

    def __repr__(self) -> str:
        labels = column_labels(self._whole.table.prior.columns, len(self._whole.kinds))
        wanted, known = (
            [labels[at] for at in each] for each in (self._wanted, self._known.columns)
        )
        rows = f", in {self._known.shape[0]:,} rows" if self._known.shape else ""
        return f"{type(self).__name__} of {wanted}" + f" given {known}{rows}" * bool(known)

    @property
    def columns(self) -> Columns:
        """The names of the columns. If the table had none, their positions in it are used."""
        labels = column_labels(self._whole.table.prior.columns, len(self._whole.kinds))
        unnamed = self._whole.table.prior.columns is None and len(self._wanted) == len(labels)
        return None if unnamed else tuple(labels[at] for at in self._wanted)

    @cached_property
    def _coding(self) -> Coding:  # type: ignore[override]
        return self._whole.select(self._wanted)

    @cached_property
    def _latent(self) -> list[int]:
        """The wanted columns' latent ones."""
        return self._whole.latent_columns(self._wanted)

    @cached_property
    def _conditions(self) -> Intervals:
        whole, known = self._whole, self._known
        return replace(whole, kinds=tuple(whole.kinds[at] for at in known.columns)).intervals(
            known.values
        )

    @cached_property
    def _ordered(self) -> MixtureTerms:
        return self._terms.ready_for(self._conditions, self._latent, self._fewest)[0]

    def _row_data_for(self, family: Family[Any]) -> dict[str, Data]:
        return {name: v for name, v in self._row_data.items() if name in family.row_data_names}

    def _conditioned(self, rows: Ints) -> MixtureTerms:
        known = self._conditions
        return self._ordered.given(known if len(known) == 1 else known[rows], self._latent)

    def _log_density(self, x: Data, missing: str | None = None, whole: bool = False) -> Any:
        x, grid = self._known.flattened(x) if len(self._wanted) == 1 else (x, None)
        self._known.require_same_index(x)
        own = self._row_data_for(self._family)
        points = Points.read(x, self._coding, own, missing).unrounded()
        points = points.whole() if whole else points
        # A point that has no density takes the place of a gap, and its Jacobian says so.
        asked = np.full((3, len(points.inside), self._whole.width), np.nan)
        asked[:, points.inside] = points.intervals.parts
        jacobians = np.ravel(points.spread(points.log_jacobian, -np.inf))
        (rows, chosen), shape = _paired(self._known.shape, grid or points.shape)
        if len(self._wanted) == 1 or not self._whole.tables:
            logs = self._for_each(
                lambda terms, at: terms.log_density(Intervals.of(asked[:, at]))[:, 0],
                grid or points.shape,
            )
            return logs + jacobians[chosen].reshape(shape)[()]
        # Drawn labels would seldom all be the ones asked for. In a ratio, they are known.
        known, terms = self._conditions, self._terms
        both = Intervals.of(np.fmax(asked[:, chosen], np.array(known[rows].parts)), known.tables)
        joint, alone = (terms.log_density(x, fewest=self._fewest)[:, 0] for x in (both, known))
        logs = joint - alone[rows]
        return np.where(both.possible, logs + jacobians[chosen], -np.inf).reshape(shape)[()]

    def _ask(self, answer: TailQuery, x: Data, name: str) -> Any:
        self._known.require_same_index(x)
        x, grid = self._known.flattened(x)
        (values, shape), kind = _read_values(x, name), self._whole.kinds[self._wanted[0]]

        def in_units(terms: MixtureTerms, chosen: Ints) -> Floats:
            return answer(tails_in_units(kind, terms, self._numbers), values[chosen])

        return self._for_each(in_units, grid or shape)

    def _for_each(
        self, answer: Callable[[MixtureTerms, Ints], Floats], shape: tuple[int, ...]
    ) -> Any:
        """Points of this shape are paired with the rows given, and answered a few at a time."""
        (rows, points), shape = _paired(self._known.shape, shape)
        answers = np.empty(len(rows))
        for part in chunks(len(rows), self._ordered.count, TERMS_AT_ONCE):
            answers[part] = answer(self._conditioned(rows[part]), points[part])
        return answers.reshape(shape)[()]


def _read_values(x: Data, name: str) -> tuple[Floats, tuple[int, ...]]:
    if isinstance(x, int | float) and not np.isnan(x):  # a functional asks thousands of times
        return np.array([x], dtype=float), ()
    values, shape = read_points(x, 1, name=name)
    return values[:, 0], shape


def _paired(*shapes: tuple[int, ...]) -> tuple[list[Ints], tuple[int, ...]]:
    """Each one's flat positions after broadcasting, and the shape that results."""
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(
            f"The rows given have the shape {shapes[0]}, and these values {shapes[1]}. Pass one "
            "value, one for each row, or values[:, None] to pair each value with every row."
        ) from None
    positions = (np.arange(np.prod(each, dtype=int)).reshape(each) for each in shapes)
    return [np.broadcast_to(each, shape).ravel() for each in positions], shape


def _as_rows(x: Data, labels: list[Hashable]) -> tuple[pd.DataFrame, tuple[int, ...]]:
    """The shape is ``()`` for single values."""
    if isinstance(x, pd.Series):  # a column, or else a row
        x = x.to_frame() if x.name in labels else x.to_dict()
    elif hasattr(x, "get_columns"):  # Polars
        x = x.to_dict(as_series=False)
    if not isinstance(x, Mapping | pd.DataFrame):
        raise TypeError(
            f"x must name its columns, as a DataFrame or as in {{{labels[0]!r}: [1, 2]}}; "
            f"got {type(x).__name__}."
        )
    if isinstance(x, Mapping) and not any(np.ndim(value) for value in x.values()):
        return pd.DataFrame([dict(x)]), ()
    frame = pd.DataFrame(x)
    return frame, (len(frame),)

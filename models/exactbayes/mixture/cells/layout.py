"""From recognised columns to their latent ones: thresholds, links, and what two columns share.

All of these are fixed from the data before the fit, as the default prior's own scale is.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from ..._core.data import column_labels
from ..._core.summaries.outliers import is_wild
from ..._core.summaries.rounding import rounding_steps
from ..._core.types import Floats, Ints
from ..._core.value import with_fields
from ..transforms import Transform
from .coding import first_values
from .grids import coarser_grids
from .kinds import CategoryApart, Count, Hurdle, Kind, Kinds, Labelled, Measurement
from .links import Link
from .recognition import Recognised, are_whole

#: With more latent columns than this, a cluster has no covariance, unless a base says otherwise.
MOST_JOINT_COLUMNS = 30
#: A category's latent columns are added only while there are so many rows for each of them all.
_ROWS_A_COLUMN = 4
#: One column is taken to fix another only if each of its labels has so many rows on average.
_ROWS_A_LABEL = 5
#: The quantiles at which a knee is tried. At the first the link changes no value of the data, and
#: at the last it is the logarithm of them all.
_KNEES = 0, 0.1, 0.25, 0.5, 0.75, 0.9, 1
#: Knees are chosen on no more rows than about this, in so many passes over the columns.
_MOST_ROWS, _PASSES = 2000, 3


@dataclass(frozen=True, eq=False)
class LatentLayout:
    kinds: Kinds
    #: By latent column.
    names: list[Hashable]
    steps: Floats

    @classmethod
    def of(cls, found: Recognised, transform: Transform, steps: Any, most_joint: float) -> Self:
        """``steps`` are the user's, by column, if any. ``most_joint`` is 0 for no covariance."""
        table, builder = found.table, _Builder(found)
        for at, name in enumerate(found.names):
            if at not in table.categories:
                builder.add_numbers(
                    at, name, transform.link(at), None if steps is None else steps[at]
                )
        builder.add_labels(min(most_joint, len(table) // _ROWS_A_COLUMN))
        builder.choose_knees(jointly=len(builder.names) <= most_joint)
        # A wide interval's value is best drawn after the others, so its column comes last.
        kinds = [builder.kinds[at] for at in range(table.width)]
        amounts = [kind.amount if isinstance(kind, Hurdle) else kind for kind in kinds]
        first = [kind.at[0] for kind in amounts if isinstance(kind, Measurement)]
        order = list(dict.fromkeys(first + [at for kind in kinds for at in kind.at]))
        places = {at: place for place, at in enumerate(order)}
        return cls(
            Kinds(names=table.columns, columns=tuple(kind.moved(places) for kind in kinds)),
            [builder.names[at] for at in order],
            np.array(builder.steps)[order],
        )


class _Builder:
    def __init__(self, found: Recognised) -> None:
        self.found, self.y = found, found.table.values
        self.labels = column_labels(found.table.columns, found.table.width)
        self.kinds: dict[int, Kind] = {}
        self.names: list[Hashable] = []
        self.steps: list[float] = []

    def add_numbers(self, at: int, name: str, link: Link, step: float | None) -> None:
        y, place = self.y[:, at], self._latent(self.labels[at])
        censored = self.found.censoring is not None and ~np.isnan(self.found.censoring[:, at, 0])
        exact = y[~np.isnan(y) & ~np.asarray(censored)]
        y, hurdle = y[~np.isnan(y)], name == "zero-inflated"
        if hurdle:
            exact = y = y[y != 0]
        found = float(rounding_steps(exact[:, None])[0])
        amount: Measurement | Count
        if name == "count" or (hurdle and y.min() == 1 and found == 1 and are_whole(y)):
            link = Link(lower=hurdle - 0.5, knee=1.0, keeps_units=True)
            amount = Count(name="count", at=(place,), link=link)
        else:
            if link and not hurdle:
                link = _with_knee_past(link, y)
            elif name == "positive" or (hurdle and y.min() > 0):
                least = float(y[y > 0].min(initial=np.inf))
                inset = min(found or least, least) / 4
                link = Link(lower=0.0, insets=(inset, 0.0), knee=least, keeps_units=True)
            self.steps[place] = found if step is None else step
            grids = coarser_grids(exact, found) if step is None else ()
            unsigned = not link and bool(y.min(initial=0) >= 0)
            amount = Measurement(name=name, at=(place,), link=link, grids=grids, unsigned=unsigned)
        self.kinds[at] = amount
        if hurdle:
            sides = self._latent(f"{self.labels[at]}!=0")
            self.kinds[at] = Hurdle(name=name, at=(place, sides), amount=amount)

    def add_labels(self, most_joint: float) -> None:
        """Those with the fewest labels first, while there is room in the Normal block."""
        categories, names = self.found.table.categories, self.found.names
        # Categories alone are a latent class model.
        most_joint *= any(name != "category" for name in names)
        done: list[int] = []
        for at in sorted(categories, key=lambda at: (len(categories[at]), names[at] == "ordinal")):
            maps = ((other, self._fixed_by(at, other)) for other in reversed(done))
            parent, parents = next(((o, m) for o, m in maps if m is not None), (None, None))
            self.kinds[at] = self._labelled(at, self.kinds.get(parent), parents, most_joint)  # type: ignore[arg-type]
            done.append(at)

    def _labelled(self, at: int, parent: Kind | None, parents: Any, most_joint: float) -> Kind:
        """``parents`` has, for each label, the one that it implies in the column ``parent``."""
        labels, name, y = self.found.table.categories[at], self.found.names[at], self.y[:, at]
        counts = np.bincount(y[~np.isnan(y)].astype(int), minlength=len(labels))
        if isinstance(parent, CategoryApart) and len(parent.labels) == len(labels):
            codes = tuple(np.array(parent.codes)[parents].tolist())
            return CategoryApart(name=name, at=parent.at, labels=labels, codes=codes, is_own=False)
        if isinstance(parent, Labelled):
            places = list(parent.at)
            lower, upper = np.array(parent.lower)[parents], np.array(parent.upper)[parents]
        else:
            places, parents = [], np.zeros(len(labels), dtype=int)
            lower = upper = np.empty((len(labels), 0))
        graded = name == "ordinal" and not places
        needed = 1 if graded else len(labels) - len(np.unique(parents))
        if len(labels) < 2 or (needed and len(self.names) + needed > most_joint):
            place, codes = self._latent(self.labels[at]), tuple(range(len(labels)))
            return CategoryApart(name=name, at=(place,), labels=labels, codes=codes)
        if graded:
            # At these thresholds one Normal gives the grades their shares, so they open no cluster.
            cuts = special.ndtri(np.append(0, np.cumsum(counts + 0.5)) / np.sum(counts + 0.5))
            places, lower, upper = [self._latent(self.labels[at])], cuts[:-1, None], cuts[1:, None]
        else:
            asked, more_lower, more_upper = _one_label_at_a_time(counts, parents)
            places += [self._latent(f"{self.labels[at]}={labels[label]}") for label in asked]
            lower, upper = np.hstack([lower, more_lower]), np.hstack([upper, more_upper])
        lower, upper = (tuple(map(tuple, end.tolist())) for end in (lower, upper))  # type: ignore[assignment]
        return Labelled(name=name, at=tuple(places), labels=labels, lower=lower, upper=upper)  # type: ignore[arg-type]

    def _fixed_by(self, at: int, other: int) -> Ints | None:
        """The other column's label for each of this one's, as a town fixes its country.

        Modelled apart, the two could agree so well only if each label had a cluster of its own.
        """
        both = self.y[:, [at, other]]
        both, sizes = both[~np.isnan(both).any(axis=1)], self.found.table.categories
        pairs, counts = np.unique(both.astype(int), axis=0, return_counts=True)
        is_function = np.array_equal(pairs[:, 0], np.arange(len(sizes[at])))
        if not is_function or len(np.unique(pairs[:, 1])) < max(len(sizes[other]), 2):
            return None
        # Were the columns unrelated, each row beyond a label's first would match only by chance.
        shares = np.bincount(pairs[:, 1], counts) / len(both)
        log_chance = (counts - 1) @ np.log(shares[pairs[:, 1]])
        is_telling = len(both) >= _ROWS_A_LABEL * len(pairs) and log_chance < -np.log(len(both)) * 3
        return pairs[:, 1] if is_telling else None

    def choose_knees(self, jointly: bool) -> None:
        """By Box and Cox's (1964) profile likelihood, of each column given the others.

        So a relation that is straight in the data's own units stays straight.
        """
        step = 1 + len(self.y) // _MOST_ROWS
        y, columns = self.y[::step], list(self.kinds)
        z = {at: self._standardised(at, y) for at in columns}
        width = sum(each.shape[1] for each in z.values())
        for turn in range(_PASSES if jointly else 1):
            for at, kind in self.kinds.items():
                amount = kind.amount if isinstance(kind, Hurdle) else kind
                if not (isinstance(amount, Measurement | Count) and amount.link.keeps_units):
                    continue
                rows = ~np.isnan(y[:, at]) & ((y[:, at] != 0) | (amount is kind))
                rows[rows] = ~is_wild(y[rows, at]) if rows.any() else False
                others = [z[other] for other in columns if other != at]
                if turn == 0 or rows.sum() < _ROWS_A_COLUMN * width:
                    others = []
                design = np.column_stack([np.ones(len(y)), *others])[rows]
                amount = with_fields(amount, link=_best_link(amount.link, y[rows, at], design))
                self.kinds[at] = (
                    with_fields(kind, amount=amount) if isinstance(kind, Hurdle) else amount
                )
                z[at] = self._standardised(at, y)

    def _standardised(self, at: int, y: Floats) -> Floats:
        """A column's latent values, with their mean in the gaps."""
        if isinstance(self.kinds[at], CategoryApart):
            return np.empty((len(y), 0))
        z = np.ma.masked_invalid(first_values(self.kinds[at].intervals(y[:, at])))
        z = z / np.abs(z).max(axis=0)  # whose squares cannot overflow
        return ((z - z.mean(axis=0)) / z.std(axis=0)).filled(0)

    def _latent(self, name: Hashable) -> int:
        self.names.append(name)
        self.steps.append(0.0)
        return len(self.names) - 1


def _one_label_at_a_time(counts: Ints, parents: Ints) -> tuple[list[int], Floats, Floats]:
    """A sequential probit (Albert and Chib 2001): is it the rarest label? If not, the next?

    Each question has a latent column, which is positive for yes. Labels with different ``parents``
    are asked about apart. Returns the label of each question, and the labels' boxes.
    """
    asked, lower, upper = [], [], []
    for parent in np.unique(parents):
        order = [at for at in np.argsort(counts, kind="stable").tolist() if parents[at] == parent]
        for turn, label in enumerate(order[:-1]):
            asked.append(label)
            lower.append(np.where(np.arange(len(counts)) == label, 0, -np.inf))
            upper.append(np.where(np.isin(np.arange(len(counts)), order[turn + 1 :]), 0, np.inf))
    return asked, *(np.reshape(ends, (-1, len(counts))).T for ends in (lower, upper))  # type: ignore[return-value]


def _with_knee_past(link: Link, y: Floats) -> Link:
    """A lone bound's logarithm serves as far as the data reach. ``transform="log"`` has no knee."""
    if link.is_logit or not any(link.insets) or not len(y):
        return link
    return with_fields(link, knee=float(np.abs(y - link.end[0]).max()) or np.inf)


def _best_link(link: Link, y: Floats, design: Floats) -> Link:
    """The first knee, unless another gains more than the BIC asks of one parameter."""
    depths = (y - link.lower)[y > link.lower]
    if len(np.unique(depths)) < 3:
        return link
    links = [with_fields(link, knee=float(knee)) for knee in np.quantile(depths, _KNEES)]
    inside, basis = link.off_bounds(y), np.linalg.qr(design)[0]
    z = np.column_stack([each.forward(inside) for each in links]) / depths.max()
    squares = np.sum((z - basis @ (basis.T @ z)) ** 2, axis=0) + np.finfo(float).tiny
    scores = [each.log_slopes(inside).sum() for each in links] - len(y) / 2 * np.log(squares)
    scores[0] += np.log(len(y)) / 2
    return links[int(np.argmax(scores))]

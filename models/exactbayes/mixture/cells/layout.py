"""From recognised columns to their latent ones: links, thresholds and tables of labels.

All of these are fixed from the data before the fit, as the default prior's own scale is.

The latent columns come in this order: the dummy variables, the measurements, the counts and grades,
and the tables' cells. Those are the base's columns. Last come the labels that the tables hold.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, Self

import numpy as np
from scipy import special

from ..._core.data import column_labels
from ..._core.summaries.rounding import rounding_steps
from ..._core.types import Floats
from ..._core.value import with_fields
from ...families.dirichlet_categorical import DirichletCategorical
from ..transforms import Transform
from .grids import coarser_grids
from .kinds import Count, Grade, Hurdle, Kind, Kinds, Label, Measurement
from .knees import with_best_knees
from .label_tables import Crossing, LabelTable, cross
from .links import LinkFunction
from .recognition import Recognised, are_counts

#: With more Normal columns than this, a cluster has no covariance, unless a base says otherwise.
MOST_JOINT_COLUMNS = 30
#: Grades with fewer levels are labels. Intervals so wide would hold each row in its cluster.
_FEWEST_GRADES = 5
#: Tables shift the numbers, the smallest first, up to so many dummy variables with so many rows
#: for each.
_MOST_DUMMIES, _ROWS_A_DUMMY = 24, 4
#: Zeros with no other column beside them are like no amount. A prior that is this much weaker makes
#: each cluster all zeros or all amounts, and changes no density.
_OF_LONE_ZEROS = 0.01


@dataclass(frozen=True, eq=False)
class LatentLayout:
    kinds: Kinds
    #: By column of the base.
    names: list[Hashable]
    steps: Floats
    #: The base's Normal columns, after the dummy variables.
    numbers: range
    #: By column of the base that holds labels.
    priors: dict[int, DirichletCategorical]

    @classmethod
    def of(cls, found: Recognised, transform: Transform, steps: Any, most_joint: float) -> Self:
        """``steps`` are the user's, by column, if any. ``most_joint`` is 0 for no covariance."""
        y, categories = found.table.values, found.table.categories
        names = column_labels(found.table.columns, found.table.width)
        amounts = {
            at: _amount(found, at, transform.link(at), None if steps is None else steps[at])
            for at in range(len(names))
            if at not in categories
        }
        hurdles = [at for at in amounts if found.names[at] == "zero-inflated"]
        labels = dict(categories) | dict.fromkeys(hurdles, (False, True))
        codes = np.where(np.isin(range(len(names)), hurdles), np.abs(np.sign(y)), y)
        grades = {at for at in categories if found.names[at] == "ordinal"}
        grades -= {at for at in grades if len(labels[at]) < _FEWEST_GRADES}
        # Labels alone are a latent class model, whose classes are what relates them.
        tables = cross(
            [Crossing.of(at, codes[:, at], len(labels[at])) for at in sorted(labels)],
            grades if amounts or grades else set(labels),
        )
        graded = [each for each in tables if len(each.members) == 1 and each.members[0] in grades]
        tables = [each for each in tables if each not in graded]
        amounts |= {each.members[0]: _grade(each, labels[each.members[0]]) for each in graded}
        # A wide interval's value is best drawn after the others.
        order = sorted(amounts, key=lambda at: (not isinstance(amounts[at], Measurement), at))
        is_joint = len(names) > 1 and 0 < len(order) <= most_joint
        designs = _designs(tables, is_joint * min(_MOST_DUMMIES, len(y) // _ROWS_A_DUMMY))

        places = count()
        dummies = [tuple(islice(places, design.shape[1])) for design in designs]
        kinds: dict[int, Any] = {at: with_fields(amounts[at], at=(next(places),)) for at in order}
        numbers = range(sum(map(len, dummies)), sum(map(len, dummies)) + len(order))
        held, label_tables = list(islice(places, len(tables))), []
        for table, place, own, design in zip(tables, held, dummies, designs, strict=True):
            is_alone = len(table.members) == 1 and not own
            members = (place,) if is_alone else tuple(islice(places, len(table.members)))
            for at, member in zip(table.members, members, strict=True):
                name = found.names[at]
                if at in hurdles:
                    kinds[at] = Hurdle(name=name, at=(*kinds[at].at, member), amount=kinds[at])
                else:
                    kinds[at] = Label(name=name, at=(member,), labels=labels[at])
            if not is_alone:
                cells, values = (tuple(map(tuple, each.tolist())) for each in (table.cells, design))
                label_tables.append(
                    LabelTable(at=place, members=members, cells=cells, dummies=own, design=values)
                )
        in_order = [kinds[at] for at in range(len(names))]
        columns = with_best_knees(in_order, y, found.censoring, is_joint)
        firmness = _OF_LONE_ZEROS if hurdles and len(names) == 1 else 1.0
        titles = [_title(table, names, hurdles) for table in tables]
        return cls(
            Kinds(names=found.table.columns, columns=tuple(columns), tables=tuple(label_tables)),
            [
                f"{title}#{k}"
                for title, own in zip(titles, dummies, strict=True)
                for k in range(len(own))
            ]
            + [names[at] for at in order]
            + titles,
            np.pad([getattr(amounts[at], "step", 0.0) for at in order], (numbers.start, len(held))),
            numbers,
            {
                place: _prior(table, labels, firmness)
                for place, table in zip(held, tables, strict=True)
            },
        )


def _amount(found: Recognised, at: int, link: LinkFunction, step: float | None) -> Kind:
    """A column of numbers, or the values other than zero of one that is zero-inflated."""
    y, name = found.table.values[:, at], found.names[at]
    is_hurdle = name == "zero-inflated"
    known = ~np.isnan(y) & ((y != 0) | (not is_hurdle))
    exact = y[known if found.censoring is None else known & np.isnan(found.censoring[:, at, 0])]
    y, usual = y[known], float(rounding_steps(exact[:, None])[0])
    if name == "count" or (is_hurdle and y.min() > 0 and are_counts(y)):
        return Count(
            name=name, at=(), link=LinkFunction(lower=is_hurdle - 0.5, knee=1.0, keeps_units=True)
        )
    if link and not is_hurdle:
        # A lone bound's logarithm serves as far as the data reach. transform="log" has no knee.
        if any(link.insets) and not link.is_logit:
            link = with_fields(link, knee=float(np.abs(y - link.end[0]).max()) or np.inf)
    elif name == "positive" or (is_hurdle and y.min() > 0):
        least = float(y[y > 0].min(initial=np.inf))
        link = LinkFunction(
            lower=0.0,
            insets=(min(usual if usual and y.min() == 0 else least, least) / 4, 0.0),
            knee=least,
            keeps_units=True,
        )
    else:
        link = LinkFunction()
    return Measurement(
        name=name,
        at=(),
        link=link,
        step=usual if step is None else float(step),
        grids=coarser_grids(exact, usual) if step is None else (),
        unsigned=not link and bool(y.min() >= 0),
    )


def _grade(alone: Crossing, labels: tuple[Hashable, ...]) -> Grade:
    """At these thresholds one Normal gives the grades their shares, so they open no cluster."""
    cuts = special.ndtri(np.cumsum(alone.counts + 0.5)[:-1] / np.sum(alone.counts + 0.5))
    return Grade(name="ordinal", at=(), labels=labels, thresholds=tuple(cuts.tolist()))


def _designs(tables: list[Crossing], room: int) -> list[Floats]:
    designs = [table.design() if room else np.empty((len(table.cells), 0)) for table in tables]
    for at in np.argsort([design.shape[1] for design in designs], kind="stable"):
        if (room := room - designs[at].shape[1]) < 0:
            designs[at] = designs[at][:, :0]
    return designs


def _title(table: Crossing, names: list[Hashable], hurdles: list[int]) -> Hashable:
    own = [f"{names[at]}!=0" if at in hurdles else names[at] for at in table.members]
    return own[0] if len(own) == 1 else " & ".join(map(str, own))


def _prior(
    table: Crossing, labels: dict[int, tuple[Hashable, ...]], firmness: float
) -> DirichletCategorical:
    own = [labels[at] for at in table.members]
    cells = [[str(x[code]) for x, code in zip(own, cell, strict=True)] for cell in table.cells]
    names: Any = own[0] if len(own) == 1 else [" & ".join(cell) for cell in cells]
    categories = names if len(set(names)) == len(names) else range(len(names))
    concentration = firmness * np.array(table.concentration())
    return DirichletCategorical(concentration=concentration, categories=categories)

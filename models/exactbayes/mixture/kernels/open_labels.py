"""Missing labels that must be drawn: the numbers depend on them, or other labels share their table.

Any other missing label drops out of its cluster.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ..._core.types import Floats, Ints
from ..._numerics import lanes
from ..._numerics.compile import inlined, subroutine
from ..._numerics.lanes import WIDTH
from ..cells.label_tables import LabelTable
from ..clusters.store import put_in_batch


class OpenLabels(NamedTuple):
    #: (row, table): the row of ``options`` that holds the cells it may be in, or −1 if that is one.
    choices: Ints = np.empty((0, 0), dtype=np.int64)
    #: The number of cells, and then the cells.
    options: Ints = np.empty((0, 0), dtype=np.int64)
    #: By table: the column of its cell, its first dummy variable, and how many it has.
    places: Ints = np.empty((0, 0), dtype=np.int64)
    #: (table, cell, dummy variable)
    designs: Floats = np.empty((0, 0, 0))

    @classmethod
    def of(cls, tables: Sequence[LabelTable], z: Floats) -> Self:
        """From the latent values that are known."""
        most = max((len(table.cells) for table in tables), default=0)
        choices, options = np.full((len(z), len(tables)), -1), list[Any]()
        designs = np.zeros((len(tables), most, max((len(t.dummies) for t in tables), default=0)))
        for at, table in enumerate(tables):
            designs[at, : len(table.cells), : len(table.dummies)] = table.arrays[1]
            allowed = table.allowed(z)
            rows = (allowed.sum(axis=1) > 1) & (
                allowed.any(axis=1) if table.dummies else ~allowed.all(axis=1)
            )
            masks, which = np.unique(allowed[rows], axis=0, return_inverse=True)
            choices[rows, at] = len(options) + which
            options += [[m.sum(), *np.flatnonzero(m), *[0] * (most - m.sum())] for m in masks]
        places = [(table.at, min(table.dummies, default=0), len(table.dummies)) for table in tables]
        return cls(choices, np.array(options), np.array(places), designs) if options else cls()


@subroutine
def redraw_labels(
    family: Any,
    cluster: Floats,
    row: Floats,
    open_labels: OpenLabels,
    i: int,
    batch: Floats,
    rng: np.random.Generator,
) -> None:
    """The Gibbs step for each of row i's open tables, given the cluster's drawn parameters."""
    for table in range(open_labels.choices.shape[1]):
        if open_labels.choices[i, table] < 0:
            continue
        options, best, chosen = open_labels.options[open_labels.choices[i, table]], -np.inf, 0
        for first in range(1, options[0] + 1, WIDTH):
            count = min(WIDTH, options[0] + 1 - first)
            for lane in range(WIDTH):
                put_in_batch(batch, lane, row)
                _set_cell(batch[:, lane], open_labels, table, options[first + lane % count])
            scores = family.log_likelihood(cluster, batch)
            for lane in range(count):  # by Gumbel's maximum
                score = lanes.lane(scores, lane) - np.log(rng.standard_exponential())
                if score > best:
                    best, chosen = score, options[first + lane]
        _set_cell(row, open_labels, table, chosen)


@subroutine
def propose_labels(row: Floats, open_labels: OpenLabels, i: int, rng: np.random.Generator) -> None:
    """A symmetric proposal: each open table keeps its cell, or as often takes any that it may."""
    for table in range(open_labels.choices.shape[1]):
        if open_labels.choices[i, table] >= 0 and rng.random() < 0.5:
            options = open_labels.options[open_labels.choices[i, table]]
            place = 1 + int(options[0] * rng.random())
            _set_cell(row, open_labels, table, options[place])


@inlined
def _set_cell(row: Floats, open_labels: OpenLabels, table: int, cell: int) -> None:
    places = open_labels.places[table]
    row[places[0]] = cell
    for dummy in range(places[2]):
        row[places[1] + dummy] = open_labels.designs[table, cell, dummy]

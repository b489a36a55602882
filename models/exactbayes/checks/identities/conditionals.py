"""Holds each unknown to its distribution given all the others, by stepping it alone.

Elements that share no term of the log density can step at once, so the effects of a hierarchy
take two evaluations however many they are. They are found by greedy colouring (Curtis, Powell and
Reid 1974). Where that leaves too many colours, as in a wide regression, the gradient's identities
say which to try first. They only guide the search: their terms are unbounded, and a wall breaks
them. The false alarms of every element are counted, whether or not it was tried.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import batched, groupby
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._core.types import Floats, Ints
from ..._numerics.chunks import chunks
from ...graph.dependence import Dependence, TooDenseError
from ...graph.node import Node, Program, flat
from ...graph.operations import arrays
from ...graph.operations.elementwise import elementwise
from ...graph.reading.model import Variable
from ...solver.threads import in_threads
from .balance import SHAPES, FlowTerms, flow_terms, imbalances, tested, tuned_steps
from .densities import JointDensity, value_of
from .sample import UnconstrainedDraws

#: A term whose pattern of dependence is larger is taken to hold every element of the variable.
_MOST_ENTRIES = 2e6
#: A variable with up to so many colours, as a chain or a lattice has, is tested first.
_FEW_COLOURS = 4
#: Whole numbers with a range up to this may be labels, so they step by every distance.
_MOST_LABELS = 12
#: A z, taken as if the draws were independent, above which a fault could be confirmed.
_SUSPECT_Z = 4.0


@dataclass(frozen=True, eq=False)
class Colour:
    """Elements of one variable that share no term."""

    variable: Variable
    elements: Ints


class _OwnTerms:
    """The terms of the log density that hold one variable."""

    def __init__(self, joint: JointDensity, variable: Variable) -> None:
        self._joint, self._variable, u = joint, variable, variable.unknown
        dependence = Dependence([u], _MOST_ENTRIES)
        nodes, self._weights = [], []
        #: For each term, which of its elements hold which of the variable's. None if all do.
        self._patterns: list[Any] = []
        for term, weight in joint.terms.items():
            if u in term.unknowns:
                weights = np.broadcast_to(weight.value, term.shape).ravel()
                used = np.flatnonzero(weights)
                nodes.append(term if len(used) == term.size else arrays.take(term, used))
                self._weights.append(weights[used])
                self._patterns.append(_pattern(dependence, nodes[-1]) if u.size > 1 else None)
        self.program = Program(elementwise("float", node) for node in nodes)

    def colours(self) -> list[Colour]:
        size = self._variable.unknown.size
        if not self._patterns:
            return [Colour(self._variable, np.arange(size))]
        if any(p is None or np.diff(p.indptr).max(initial=0) == size for p in self._patterns):
            return [Colour(self._variable, element) for element in np.arange(size)[:, None]]
        pattern = sparse.vstack(self._patterns, "csr")
        shared = sparse.csc_array(pattern[np.diff(pattern.indptr) > 1])
        # Each row keeps the colours that it holds as the bits of one integer.
        held, colours = np.zeros(shared.shape[0], object), np.zeros(size, int)
        for element in np.flatnonzero(np.diff(shared.indptr)):
            rows = shared.indices[shared.indptr[element] : shared.indptr[element + 1]]
            taken = np.bitwise_or.reduce(held[rows])
            lowest_free = ~taken & (taken + 1)
            held[rows] |= np.array(lowest_free, object)
            colours[element] = lowest_free.bit_length() - 1
        return [Colour(self._variable, np.flatnonzero(colours == k)) for k in np.unique(colours)]

    def imbalances(self, rows: Floats, at: Ints, colours: list[Colour], steps: Floats) -> Floats:
        """(element, step, row) for the rows ``at``. ``steps`` are (step, the colours' elements)."""
        variable, layout = self._variable, self._joint.layout
        sizes = [len(colour.elements) for colour in colours]
        elements = np.concatenate([colour.elements for colour in colours])
        shifts = np.zeros((len(colours), len(steps), variable.unknown.size))
        owners = np.repeat(np.arange(len(colours)), sizes)
        shifts[owners, :, elements] = steps.T
        # The inner axis holds the draw itself and then each step, so shared work is done once.
        shifts = np.vstack([np.zeros(variable.unknown.size), *shifts])
        lower, upper = variable.unknown.bounds
        # A colour of one element needs no more than the sum of the terms.
        several = [
            (k, np.flatnonzero(owners == k), self._gather(colour))
            for k, colour in enumerate(colours)
            if len(colour.elements) > 1
        ]

        def of_batch(part: slice) -> Floats:
            batch = rows[at[part]]
            own = batch[:, None, layout.columns[variable]]
            found = self.program(layout.values(batch) | value_of(variable, own + shifts))
            shape = len(batch), len(shifts)
            terms = [np.broadcast_to(flat(term), (*shape, term[0, 0].size)) for term in found]
            ratios = np.zeros((len(elements), len(batch), len(steps)))
            if len(several) < len(colours):
                sums = sum(map(np.matmul, terms, self._weights), np.zeros(shape))
                changes = (sums[:, 1:] - sums[:, :1]).reshape(len(batch), len(colours), -1)
                ratios[:] = changes.transpose(1, 0, 2)[owners]
            for k, places, gather in several if terms else ():
                moves = slice(1 + k * len(steps), 1 + (k + 1) * len(steps))
                changes = np.concatenate([t[:, moves] - t[:, :1] for t in terms], axis=2)
                ratios[places] = (gather @ changes.reshape(-1, gather.shape[1]).T).reshape(
                    -1, *ratios.shape[1:]
                )
            if variable.is_discrete:
                moved = (own[..., elements] + steps).transpose(2, 0, 1)
                ratios[(moved < lower) | (moved > upper)] = -np.inf
            # What cannot be computed counts as impossible, as it does for a sampler.
            return imbalances(np.fmax(ratios, -np.inf))

        parts = self._joint.batched(of_batch, len(at), self.program, len(shifts))
        return np.concatenate(list(parts), axis=1).transpose(0, 2, 1)

    def _gather(self, colour: Colour) -> Any:
        """The matrix that adds up the terms' weighted elements, for each of a colour's."""
        pairs = zip(self._patterns, self._weights, strict=True)
        parts = [
            pattern[:, colour.elements].multiply(weights[:, None]) for pattern, weights in pairs
        ]
        return sparse.vstack(parts).T.tocsr() if parts else None


def _pattern(dependence: Dependence, term: Node) -> Any:
    try:
        return dependence(term)
    except TooDenseError:
        return None


def conditional_tests(
    joint: JointDensity, draws: UnconstrainedDraws, variables: list[Variable], most_colours: int
) -> Iterator[pd.DataFrame]:
    """Tables of tests, the likeliest to fail first. Each row has its ``share`` of false alarms."""
    own = {variable: _OwnTerms(joint, variable) for variable in variables}
    colours = {variable: terms.colours() for variable, terms in own.items()}
    everything = sum(variable.unknown.size for variable in variables)
    for batch in _in_order(joint, draws, colours, most_colours):
        tables = []
        batch.sort(key=lambda colour: variables.index(colour.variable))
        for variable, group in groupby(batch, lambda colour: colour.variable):
            size = variable.unknown.size
            table = _test_colours(own[variable], draws, list(group))
            # A half goes evenly to the elements, a quarter evenly to the variables' elements, and
            # a quarter to their averages. So a scale is not drowned among its effects.
            of_element = 1 / (2 * everything) + 1 / (4 * len(variables) * size)
            of_average = 1 / (4 * len(variables) * len(SHAPES))
            shares = np.where(table["column"] < 0, of_average, of_element / (len(SHAPES) + 1))
            tables.append(table.assign(share=shares, variable=variable.name))
        yield pd.concat(tables, ignore_index=True)


def _in_order(
    joint: JointDensity, draws: UnconstrainedDraws, colours: dict[Variable, list[Colour]], most: int
) -> Iterator[list[Colour]]:
    every = [colour for each in colours.values() for colour in each]
    if len(every) <= most:
        yield every
        return
    suspicion = _suspicion(joint, draws)
    worst = {c: suspicion[draws.layout.columns[c.variable]][c.elements].max() for c in every}
    # The scalars, and the variables that few colours cover, take up to half of the first batch.
    cheap = [c for c in every if len(colours[c.variable]) <= _FEW_COLOURS]
    cheap = sorted(cheap, key=lambda c: (-len(c.elements), -worst[c]))[: (most + 1) // 2]
    ranked = [*cheap, *sorted((c for c in every if c not in cheap), key=lambda c: -worst[c])]
    yield ranked[:most]
    yield from map(list, batched((c for c in ranked[most:] if worst[c] > _SUSPECT_Z), most))


def _suspicion(joint: JointDensity, draws: UnconstrainedDraws) -> Floats:
    """For each column, the largest z of E[f g + f'] = 0. It is infinite with no gradient g."""
    columns = draws.layout.columns_of(joint.differentiable)
    sums, squares = np.zeros((2, len(SHAPES), len(columns)))
    for at in chunks(len(draws.rows), draws.layout.size):
        slopes = np.nan_to_num(joint.gradient(draws.rows[at]), posinf=0, neginf=0)
        scale = 2 * draws.sds[columns]
        f = np.nan_to_num(np.tanh((draws.rows[at][:, columns] - draws.centre[columns]) / scale))
        rate = (1 - f * f) / scale
        # For a Normal, f² averages about a sixth.
        terms = np.array([slopes, f * slopes + rate, (f * f - 1 / 6) * slopes + 2 * f * rate])
        sums, squares = sums + terms.sum(axis=1), squares + (terms * terms).sum(axis=1)
    suspicion = np.full(draws.layout.size, np.inf)
    suspicion[columns] = np.nan_to_num(np.abs(sums) / np.sqrt(squares), nan=np.inf).max(axis=0)
    return suspicion


def _test_colours(own: _OwnTerms, draws: UnconstrainedDraws, colours: list[Colour]) -> pd.DataFrame:
    variable = colours[0].variable
    columns = draws.layout.columns[variable].start + np.concatenate([c.elements for c in colours])
    steps = _steps(own, draws, colours, columns) * draws.signs[columns]
    moved = own.imbalances(draws.rows, draws.tested, colours, np.vstack([steps, -steps]))
    moved[..., ~draws.is_usable[draws.tested]] = np.nan

    def of_some(at: slice) -> tuple[list[pd.DataFrame], dict[str, FlowTerms]]:
        both = np.ascontiguousarray(moved[at]).reshape(-1, 2, len(steps), *draws.shape)
        terms = flow_terms(both[:, 0], both[:, 1])
        tables = [
            tested(each, draws.ess[columns[at]]).assign(statistic=name, column=columns[at])
            for name, each in terms.items()
        ]
        if variable.is_discrete:
            tables[0]["mobility"] = np.nanmean(1 + both, axis=(3, 4)).sum(axis=(1, 2)) / 2
        tables += _dependence(terms["location"], columns[at], draws)
        totals = {n: replace(t, values=t.values.sum(axis=0)[None]) for n, t in terms.items()}
        return tables, totals

    parts = list(in_threads(of_some, chunks(len(columns), 2 * moved[0].size)))
    tables = [table for each, _ in parts for table in each]
    # The average of elements that were picked for being far off would be far off too.
    if len(columns) == variable.unknown.size > 1:
        for name, first in parts[0][1].items():
            total = np.sum([totals[name].values for _, totals in parts], axis=0)
            table = tested(
                replace(first, values=total), np.median(draws.ess[columns], keepdims=True)
            )
            table[["sampled", "mcse"]] /= len(columns)
            tables.append(table.assign(statistic=name, column=-1))
    return pd.concat(tables, ignore_index=True)


def _dependence(
    location: FlowTerms, columns: Ints, draws: UnconstrainedDraws
) -> list[pd.DataFrame]:
    """The flow must balance whatever the other unknowns are, so it is uncorrelated with each.

    An element gets a row only if its most correlated partner is suspect.
    """
    partners, values = draws.partners
    flows = np.nan_to_num(location.values.reshape(len(columns), -1))
    # A flow that is off on average would also show in its product with anything not centred.
    sums = flows @ values
    centred = sums - np.outer(flows.mean(axis=1), values.sum(axis=0))
    z = np.nan_to_num(np.minimum(abs(sums), abs(centred)) / np.sqrt(flows**2 @ values**2))
    z[columns[:, None] == partners] = 0
    if not len(at := np.flatnonzero(z.max(axis=1) > _SUSPECT_Z)):
        return []
    best = z[at].argmax(axis=1)
    terms = FlowTerms(location.values[at] * values.T[best].reshape(-1, *draws.shape))
    table = tested(terms, np.minimum(draws.ess[columns[at]], draws.ess[partners[best]]))
    table["p_value"] *= len(partners)
    return [table.assign(statistic="dependence", column=columns[at], partner=partners[best])]


def _steps(
    own: _OwnTerms, draws: UnconstrainedDraws, colours: list[Colour], columns: Ints
) -> Floats:
    """(step, element), all upwards."""
    variable = colours[0].variable
    span = np.ptp(variable.unknown.bounds)
    if variable.is_discrete and span <= _MOST_LABELS:
        return np.outer(np.arange(1, max(span, 1) + 1), np.ones(len(columns)))

    def allowed(steps: Floats) -> Floats:
        return np.maximum(steps.round(), 1) if variable.is_discrete else steps

    def imbalances_at(steps: Floats) -> Floats:
        both = np.outer([1, -1], 1) * allowed(steps)
        return own.imbalances(draws.pilot, np.arange(len(draws.pilot)), colours, both)

    return allowed(tuned_steps(imbalances_at, draws.sds[columns]))[None]

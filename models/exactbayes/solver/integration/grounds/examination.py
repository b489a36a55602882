"""Why an integral is thought to miss no mass: a proof where one is found, or else a cross-check."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from ...blocks.collapsed import Collapsed
from ...errors import listed
from ...graph.node import Array, Values
from ...structure.concavity import is_concave
from ...structure.terms import weighted_terms
from ..integral import Integral, Opinion
from ..prior import Prior
from ..scanning import peaks_along
from .branching import survey
from .coverage import Witnesses, disagreement, unseen
from .tempering import temper

#: The draws that give the boxes of a proof their first sizes.
_TYPICAL = 32


@dataclass(frozen=True)
class Grounds:
    is_proved: bool
    #: A sentence for the solution's ``method``.
    sentence: str


EXHAUSTIVE = Grounds(True, "No mode can be missed, as none had to be searched for.")
CONCAVE = Grounds(True, "No mode can be missed, as the density is log-concave.")
BOUNDED = Grounds(True, "No mode is missed, as bounds on the density show.")
SEARCHED = Grounds(
    False,
    "The modes were searched for, and a second search from the prior agrees, which is no proof.",
)


@dataclass(frozen=True)
class Findings:
    grounds: Grounds
    #: The mass that was found outside the integral, and the error from it.
    missed: Witnesses
    missing: float
    #: The error that a second quadrature shows in an integral, as from a bump between its nodes.
    second_opinion: Opinion


def from_structure(density: Collapsed) -> Grounds | None:
    """A proof that needs no numbers."""
    if not density.dimension:
        return None if density.space.is_open.any() else EXHAUSTIVE
    # Integrating some unknowns out of a log-concave density leaves it so (Prékopa 1973).
    unknowns = frozenset().union(*(term.unknowns for term in density.terms))
    return CONCAVE if is_concave(weighted_terms(density.terms, unknowns), unknowns) else None


def with_blocks(density: Collapsed, grounds: Grounds) -> Grounds:
    """A proof for the outer unknowns is one for the model only if each block has its own."""
    blocks = [*density.blocks, *density.predicted]
    names = [v.name for block in blocks if not block.is_proved for v in block.variables]
    if grounds.is_proved and names:
        return Grounds(False, f"The modes of {listed(names)} were searched for, which is no proof.")
    return grounds


def examine(
    density: Collapsed, integral: Integral, prior: Prior, rng: np.random.Generator
) -> Findings:
    points = rng.choice(integral.points, _TYPICAL, p=integral.weights)
    logs = density.by_state(points)
    states = density.states[np.argmax(logs + rng.gumbel(size=logs.shape), axis=1)]
    surveyed = survey(density, integral, _completed(density, points, states, rng))
    opinion = partial(disagreement, density, surveyed.rules if surveyed else [])
    if surveyed and surveyed.remainder < np.inf:
        missed, error = unseen(density, integral, surveyed.witnesses)
        return Findings(BOUNDED, missed, error + surveyed.remainder, opinion)
    witnesses = temper(density, prior, rng)
    if surveyed:
        witnesses += surveyed.witnesses
    if density.space.is_open.any():
        rows, heights = peaks_of_counts(density, prior, np.r_[points[0], states[0]])
        log_masses = heights - special.logsumexp(logs[0]) + integral.log_evidence
        witnesses += Witnesses(*density.parted(rows), log_masses)
    return Findings(SEARCHED, *unseen(density, integral, witnesses), opinion)


def peaks_of_counts(density: Collapsed, prior: Prior, row: Array) -> tuple[Array, Array]:
    """Along each count that is summed only in part."""
    columns = (density.dimension + np.flatnonzero(density.space.is_open)).tolist()
    return peaks_along(density, prior, row, {k: max(abs(row[k]) / 100, 1) for k in columns})


def _completed(
    density: Collapsed, points: Array, states: Array, rng: np.random.Generator
) -> Values:
    """The outer unknowns, with a draw of each small block. No proof can afford a large one."""
    blocks = [block for block in density.blocks if block.size <= 4]
    outer = density.outer(points, states)
    values = dict(outer)
    for block in blocks:
        uniforms = rng.uniform(1e-9, 1, (len(points), 1, block.size))
        values |= block.given(outer, len(points)).draw(uniforms)[0]
    return values

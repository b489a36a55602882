"""Why an integral is thought to miss no mass: a proof where one is found, or else a cross-check."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from ..._core.refusals import listed
from ...graph.node import Array, Values
from ..collapsed import Collapsed
from ..integrators.integral import CrossCheck, Integral
from ..modes.prior import PriorCover
from ..modes.search import peaks_along
from .branch_and_bound import cover
from .coverage import Particles, disagreement, unseen
from .smc import temper

#: The draws that give the boxes of a proof their first sizes.
_TYPICAL = 32
#: The first step along a count, relative to its size. Arbitrary.
_COUNT_SCALE = 0.01
#: Keeps a draw within six sds.
_LEAST_UNIFORM = 1e-9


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
    missed: Particles
    missing: float
    #: The error that a second quadrature shows in an integral, as from a bump between its nodes.
    cross_check: CrossCheck


def from_structure(density: Collapsed) -> Grounds | None:
    """A proof that needs no numbers."""
    if not density.dimension:
        return None if density.space.is_open.any() else EXHAUSTIVE
    return CONCAVE if density.is_log_concave else None


def with_blocks(density: Collapsed, grounds: Grounds) -> Grounds:
    """A proof for the outer unknowns is one for the model only if each block has its own."""
    blocks = [*density.blocks, *density.predicted]
    names = [v.name for block in blocks if not block.is_proved for v in block.variables]
    if grounds.is_proved and names:
        return Grounds(False, f"The modes of {listed(names)} were searched for, which is no proof.")
    return grounds


def examine(
    density: Collapsed, integral: Integral, prior: PriorCover, rng: np.random.Generator
) -> Findings:
    points = rng.choice(integral.points, _TYPICAL, p=integral.weights)
    logs = density.by_state(points)
    states = density.states[np.argmax(logs + rng.gumbel(size=logs.shape), axis=1)]
    covering = cover(density, integral, _completed(density, points, states, rng))
    cross_check = partial(disagreement, covering.rules if covering else [])
    if covering and covering.remainder < np.inf:
        missed, error = unseen(density, integral, covering.particles)
        return Findings(BOUNDED, missed, error + covering.remainder, cross_check)
    particles = temper(density, prior, rng)
    if covering:
        particles += covering.particles
    if density.space.is_open.any():
        rows, logps = peaks_of_counts(density, prior, np.r_[points[0], states[0]])
        log_masses = logps - special.logsumexp(logs[0]) + integral.log_evidence
        particles += Particles(*density.parted(rows), log_masses)
    return Findings(SEARCHED, *unseen(density, integral, particles), cross_check)


def peaks_of_counts(density: Collapsed, prior: PriorCover, row: Array) -> tuple[Array, Array]:
    """Along each count that is summed only in part."""
    columns = (density.dimension + np.flatnonzero(density.space.is_open)).tolist()
    return peaks_along(
        density, prior, row, {k: max(abs(row[k]) * _COUNT_SCALE, 1) for k in columns}
    )


def _completed(
    density: Collapsed, points: Array, states: Array, rng: np.random.Generator
) -> Values:
    """The outer unknowns, with a draw of each small block. No proof can afford a large one."""
    blocks = [block for block in density.blocks if block.size <= 4]
    outer = density.outer(points, states)
    values = dict(outer)
    for block in blocks:
        uniforms = rng.uniform(_LEAST_UNIFORM, 1, (len(points), 1, block.size))
        values |= block.given(outer, len(points)).draw(uniforms).values
    return values

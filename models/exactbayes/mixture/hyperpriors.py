"""A learnt base: kappa ~ Exponential, and the scale matrix ~ Wishart with D + 1 degrees.

Each has the given base's value as its mean. A Normal-Gamma's scale is 2 × rate, so its rate is
Exponential too. Ties would pull the scale to zero, so its pivots (each column's part, given the
columns before it) are held above a floor.
"""

from typing import Any

import numpy as np
from scipy import stats

from .._core.types import Floats, Unknowns
from .._core.value import with_fields
from ..families.conjugate import Conjugate
from ..families.contract import family_of
from ..families.general_location import dummies_of, without_dummies_in

#: The floor, as a share of the given scale and of the squared rounding step, whichever is larger.
_SHARE_OF_SCALE = 1e-4
_SHARE_OF_STEP = 0.5
#: The spacing of values is measured among no more than about so many.
_MOST_SPACED = 2000


def require_learnable(base: Conjugate) -> None:
    if not family_of(base).learnable:
        raise ValueError(
            f"learn_base must be False for {type(base).__name__}, which has no kappa and scale."
        )


def learnt_values(base: Conjugate) -> Unknowns:
    family = without_dummies_in(family_of(base))
    return {name: family.arrays()[name] for name in family.learnable}


def scale_floor(base: Any, steps: Any, y: Floats | None = None) -> Floats:
    """By column. It gives way where ``y`` shows finer detail, so as not to forbid tight groups.

    That adds only values that the hyperprior all but rules out, so simulation can do without it.
    """
    family = family_of(base)
    floor, steps = np.zeros(family.width), np.full(family.width, 0 if steps is None else steps)
    for at, block in family.parts:
        if block.learnable:
            floor[at] = _block_floor(block.prior, steps[at], None if y is None else y[:, at])
    return floor


def _block_floor(base: Any, steps: Floats, y: Floats | None) -> Floats:
    if "rate" in family_of(base).learnable:
        floor = _SHARE_OF_SCALE * np.atleast_1d(2 * base.rate)
    else:
        floor = _SHARE_OF_SCALE * np.diag(np.linalg.cholesky(base.scale)) ** 2
    if y is not None:
        floor = np.minimum(floor, [_SHARE_OF_STEP * _spacing(column) ** 2 for column in y.T])
    return np.maximum(floor, _SHARE_OF_STEP * steps**2)


def _spacing(column: Floats) -> float:
    """The usual gap between different values. Twins, such as two copies of one, do not count."""
    distinct = np.unique(column[~np.isnan(column)])
    gaps = np.diff(distinct[:: 1 + len(distinct) // _MOST_SPACED])
    return float(np.quantile(gaps, 0.6)) if len(gaps) else np.inf


def draw_base(base: Any, steps: Any, rng: np.random.Generator) -> Conjugate:
    family, floor = family_of(base), scale_floor(base, steps)
    blocks = [
        family_of(_draw_block(block.prior, floor[at], rng)) if block.learnable else block
        for at, block in family.parts
    ]
    return family.with_parts(blocks).prior


def _draw_block(base: Any, floor: Floats, rng: np.random.Generator) -> Conjugate:
    family = family_of(base)
    kappa = rng.exponential(family.arrays()["kappa"])
    if "rate" in family.learnable:
        rate = floor.reshape(np.shape(base.rate)) / 2 + rng.exponential(base.rate)
        return family.with_arrays(family.arrays() | {"kappa": kappa, "rate": rate}).prior
    # Bartlett's decomposition, in which each pivot is a chi-square of its own.
    own, scale = slice(dummies_of(base), None), base.scale.copy()
    floor = floor[own]
    df = len(floor) + 1
    factor, degrees = np.linalg.cholesky(scale[own, own] / df), df - np.arange(len(floor))
    above = stats.chi2.sf(floor / np.diag(factor) ** 2, degrees)
    squares = stats.chi2.isf(above * (1 - rng.random(len(floor))), degrees)
    factor = factor @ (np.tril(rng.standard_normal(factor.shape), -1) + np.diag(np.sqrt(squares)))
    scale[own, own] = factor @ factor.T
    return with_fields(base, kappa=kappa, scale=scale)

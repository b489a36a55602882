"""A learnt base: kappa ~ Exponential, and the scale matrix ~ Wishart with D + 1 degrees.

Each has the given base's value as its mean. A Normal-Gamma's scale is 2 × rate, so its rate is
Exponential too. Ties would pull the scale to zero, so its pivots (each column's part, given the
columns before it) are held above a floor.
"""

from typing import Any

import numpy as np
from scipy import stats

from .._types import Floats, Unknowns
from ..families.conjugate import Conjugate

#: The floor, as a share of the given scale and of the squared rounding step, whichever is larger.
_SHARE_OF_SCALE = 1e-4
_SHARE_OF_STEP = 0.5


def can_learn(family: Conjugate | type[Conjugate]) -> bool:
    return "kappa" in family.__dataclass_fields__


def require_learnable(base: Conjugate) -> None:
    if not can_learn(base):
        raise ValueError(
            f"learn_base must be False for {type(base).__name__}, which has no kappa and scale."
        )


def learnt_values(base: Conjugate) -> Unknowns:
    fields = base._fields()
    return {name: fields[name] for name in ("kappa", "rate", "scale") if name in fields}


def scale_floor(base: Any, steps: Any) -> Floats:
    if hasattr(base, "scale"):
        pivots = np.diag(np.linalg.cholesky(base.scale)) ** 2
    else:
        pivots = np.atleast_1d(2 * base.rate)
    return np.maximum(
        _SHARE_OF_SCALE * pivots, _SHARE_OF_STEP * (0 if steps is None else steps) ** 2
    )


def draw_base(base: Any, steps: Any, rng: np.random.Generator) -> Conjugate:
    kappa, floor = rng.exponential(base.kappa), scale_floor(base, steps)
    if not hasattr(base, "scale"):
        rate = floor.reshape(np.shape(base.rate)) / 2 + rng.exponential(base.rate)
        return base._replace(kappa=kappa, rate=rate)
    # Bartlett's decomposition, in which each pivot is a chi-square of its own.
    df = base._width + 1
    factor, degrees = np.linalg.cholesky(base.scale / df), df - np.arange(base._width)
    above = stats.chi2.sf(floor / np.diag(factor) ** 2, degrees)
    squares = stats.chi2.isf(above * (1 - rng.random(base._width)), degrees)
    factor = factor @ (np.tril(rng.standard_normal(factor.shape), -1) + np.diag(np.sqrt(squares)))
    return base._replace(kappa=kappa, scale=factor @ factor.T)

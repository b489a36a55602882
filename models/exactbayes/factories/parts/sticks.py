"""Stick-breaking weights for any PyMC model, and how many sticks a truncation needs."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from ..._core.arguments import positive, whole
from ..._core.warnings import TruncationWarning, warn
from ...families.gamma import Gamma, gamma
from .scaffold import Tensor, add_dim
from .units import double

MOST_STICKS = 2000
#: A run has used its last stick if more than this share of its draws put a row there.
LAST_STICK_SHARE = 0.01


def stick_breaking(
    name: str, concentration: float | Tensor, truncation: int, *, dims: str | None = None
) -> Tensor:
    """Add a Dirichlet process's weights to the PyMC model of the enclosing ``with`` block.

    The weights are wₖ = vₖ (1 − v₁) ⋯ (1 − vₖ₋₁), with vₖ ~ Beta(1, concentration). The free
    variable is ``{name}_sticks`` = −concentration × log(1 − v), which is Exponential(1). Its
    density does not involve the concentration, and stays exact where v rounds to 1.

    Parameters
    ----------
    name : str
        The name of the weights in the model.
    concentration : float or scalar PyMC variable
        The larger it is, the more evenly the weight is spread.
    truncation : int
        The number of weights. The last one takes the remainder, so they sum to one.
    dims : str, optional
        The name of the weights' dimension.

    Returns
    -------
    TensorVariable
        The weights, as a Deterministic.

    Examples
    --------
    >>> import exactbayes as eb, pymc as pm
    >>> with pm.Model() as model:
    ...     w = eb.stick_breaking("w", pm.Gamma("alpha", 2, 2), truncation=20)
    >>> model.free_RVs
    [alpha, w_sticks]
    """
    truncation = whole("truncation", truncation, minimum=2)
    if not isinstance(concentration, pt.TensorVariable):
        concentration = double(positive("concentration", concentration))
    elif concentration.ndim > 0:
        raise ValueError(f"concentration must be a scalar, got {concentration.ndim} dimensions.")
    labels = pm.modelcontext(None).coords.get(dims)
    if labels is not None and len(labels) != truncation:
        raise ValueError(f"truncation is {truncation}, but {dims!r} has length {len(labels)}.")
    stick_dim = add_dim(f"{name}_stick", truncation - 1)
    sticks = pm.Exponential(f"{name}_sticks", 1, shape=truncation - 1, dims=stick_dim)
    log_kept = -sticks / concentration
    log_reached = pt.concatenate([[0], pt.cumsum(log_kept)])
    log_taken = pt.concatenate([pt.log1mexp(log_kept), [0]])
    return pm.Deterministic(name, pt.exp(log_reached + log_taken), dims=dims)


def sticks_for(concentration: float | Gamma, n: int, tolerance: float) -> int:
    """The fewest with which the prior chance that any row reaches the last is within tolerance.

    That chance is at most n (α / (1 + α))^(sticks − 1), averaged over α if it is unknown.
    """
    alpha, weights = np.array([concentration]), np.ones(1)
    if isinstance(concentration, Gamma):
        scores = np.linspace(-8, 12, 501)
        alpha = gamma(concentration.shape, concentration.rate).isf(special.ndtr(-scores))
        weights = special.softmax(-(scores**2) / 2)
    sticks = np.arange(2, MOST_STICKS + 1)
    enough = n * ((alpha / (1 + alpha)) ** (sticks[:, None] - 1) @ weights) <= tolerance
    if not enough.any():
        raise ValueError(
            f"A tolerance of {tolerance:g} needs more than the limit of {MOST_STICKS:,} sticks at "
            f"concentration={concentration!r}. Pass truncation=, or use fit_mixture."
        )
    return int(sticks[enough.argmax()])


def warn_of_last_stick(truncation: int) -> None:
    warn(
        f"More than {LAST_STICK_SHARE:.0%} of the draws use the last of the {truncation} sticks, "
        "so this posterior is not the Dirichlet process's. Raise truncation, or use fit_mixture.",
        TruncationWarning,
    )

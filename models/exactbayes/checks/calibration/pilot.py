"""Simulations without a fit, which show early whether a prior's data can be used at all."""

from collections.abc import Callable

import numpy as np

from .verdict import MOST_BLURRED

#: At most so many are run, and only the first few if those are all usable. A prior that spoils a
#: fifth of its simulations gets through those few once in 800 times.
_SIMULATIONS, _FIRST_FEW = 100, 30


def require_usable_simulations(
    seed_from: Callable[[np.random.Generator], int],
    is_unusable: Callable[[int], object],
    cause_of: Callable[[list[int]], str],
) -> None:
    """Refuses a prior that spoils a larger share of simulations than a pass allows to be blurred.

    ``cause_of`` names the prior from their seeds. If it names none, the fault lies elsewhere, and
    the calibration is left to find it. The seeds are fixed, so that a model is always refused or
    never.
    """
    rng, unusable = np.random.default_rng(0), []
    for done in range(1, _SIMULATIONS + 1):
        if is_unusable(seed := seed_from(rng)):
            unusable.append(seed)
        if done == _FIRST_FEW and not unusable:
            return
        if len(unusable) > MOST_BLURRED * _SIMULATIONS:
            if cause := cause_of(unusable):
                raise ValueError(
                    f"{len(unusable)} of the first {done} simulated data sets cannot be fitted. "
                    f"{cause} Calibrate with priors that simulate data you could believe, or try "
                    "check, which uses your own data."
                )
            return

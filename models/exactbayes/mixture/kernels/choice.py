"""From a prior and data to the posterior that chains sample, and the kernel that suits it."""

from typing import Any

import numpy as np

from ..._core.observations import Observations
from ...families.contract import family_of
from ..driver import MarkovKernel
from ..gaps import gaps_to_draw, with_first_values
from ..hyperpriors import scale_floor
from ..prior import MixturePrior, partition_law
from ..rounding import cells
from ..transforms import Transform
from .chain import Target
from .collapsed.kernel import CollapsedKernel
from .latent import Latent
from .uncollapsed.kernel import UncollapsedKernel

#: With more rows than this, the uncollapsed sweep is quicker.
MOST_COLLAPSED_ROWS = 20_000


def kernel_for(target: Target) -> MarkovKernel[Any, Any, Any]:
    is_large = len(target.rows) > MOST_COLLAPSED_ROWS
    return UncollapsedKernel(target) if is_large else CollapsedKernel(target)


def target_of(
    prior: MixturePrior, data: Observations, transform: Transform | None = None
) -> Target:
    """The posterior, on the scale that is modelled."""
    transform = transform or Transform.none(data.width)
    family = family_of(prior.base).named(data.columns)
    modelled, latent, steps = transform.modelled(data), Latent(), None
    if prior.resolution is not None:
        lower, width = map(np.ascontiguousarray, cells(data.y, prior.resolution, transform))
        steps = np.ma.median(np.ma.masked_array(width, data.gaps), axis=0).filled(0)
        latent = Latent(lower, np.ascontiguousarray(np.where(data.gaps, 0, width)))
    if prior.learn_base:
        latent = latent._replace(floor=scale_floor(prior.base, steps, modelled.y))
    if (drawn := gaps_to_draw(family, data.y)).any():
        latent = latent._replace(gaps=np.ascontiguousarray(drawn))
        modelled = modelled.with_y(with_first_values(family, modelled.y, drawn))
    law, has_gaps = partition_law(prior), bool(data.gaps.any())
    return Target(family.prior, law, modelled.packed(), latent, has_gaps=has_gaps)

"""From a prior and data to the posterior that chains sample, and the kernel that suits it."""

from typing import Any

import numpy as np

from ..._core.observations import Observations
from ...families.general_location import dummies_of
from ..cells.coding import latent_rows
from ..cells.rows import FittedRows
from ..driver import MarkovKernel
from ..gaps import gaps_to_draw, with_first_values
from ..hyperpriors import scale_floor
from ..prior import MixturePrior, base_family, coding_of, partition_law
from ..transforms import Transform
from .chain import Target
from .collapsed.kernel import CollapsedKernel
from .latent import Latent
from .open_labels import OpenLabels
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
    coding, rows = coding_of(prior, data, transform), FittedRows.around(data)
    family, known = base_family(prior, data), coding.intervals(rows.y, rows.censoring)
    modelled, latent, steps = latent_rows(rows, known, family), Latent(), None
    cells, open_labels = known[:, : family.width], OpenLabels.of(known.tables, known.point)
    if prior.resolution is not None:
        width = np.ascontiguousarray(cells.steps)
        steps = np.ma.median(np.ma.masked_array(width, np.isnan(cells.point)), axis=0).filled(0)
        latent = Latent(np.ascontiguousarray(cells.lower), width)
    if prior.learn_base:
        latent = latent._replace(floor=scale_floor(prior.base, steps, modelled.y))
    if (drawn := gaps_to_draw(family, modelled.y)).any():
        latent = latent._replace(gaps=np.ascontiguousarray(drawn))
        modelled = modelled.with_y(with_first_values(family, modelled.y, drawn))
    if cells.wide.any() or len(open_labels.choices):
        ends = np.where((cells.wide | drawn)[..., None], np.dstack(cells.open_ends()), np.nan)
        latent = latent._replace(ends=np.ascontiguousarray(ends), open_labels=open_labels)
    latent = latent._replace(has_shifts=dummies_of(family.parts[0][1].prior) > 0)
    has_gaps = bool(np.isnan(cells.point).any())
    return Target(family.prior, partition_law(prior), modelled.packed(), latent, has_gaps=has_gaps)

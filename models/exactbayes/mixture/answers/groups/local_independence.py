"""The fit from which groups are made, where labels shift the numbers within a cluster.

There, two groups that a category also tells apart can be one cluster with a large shift. That is
the same density, but a group is a set of rows that are alike. So groups come from a short fit with
no shifts, as in latent class analysis.
"""

from dataclasses import replace

from ....families.contract import family_of
from ....families.general_location import GeneralLocation
from ...draws import Draws
from ...driver import sample
from ...kernels.chain import Target
from ...kernels.chains import Workers
from ...kernels.choice import kernel_for

#: It gives only an outline, and starts for the model of groups.
_SETTINGS = {"random_seed": 0, "chains": 4, "tune": 200, "thin": 2, "keep_labels": False}
#: Each chain's draws, as far as rows × draws stays below this.
_DRAWS, _FEWEST_DRAWS, _WORK = 100, 25, 500_000


def without_shifts(draws: Draws, target: Target) -> tuple[Draws, Target]:
    family = family_of(target.base)
    first, *others = (block for _, block in family.parts)
    if not isinstance(first.prior, GeneralLocation):
        return draws, target
    base = family.with_parts([family_of(first.prior.without_shifts()), *others]).prior
    target = replace(target.without_tables(), base=base)
    count = max(min(_DRAWS, _WORK // len(target.rows)), _FEWEST_DRAWS)
    return sample(kernel_for(target), count, _SETTINGS, Workers.of(None, None), False)[0], target

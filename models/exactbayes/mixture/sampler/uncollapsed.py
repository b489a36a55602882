"""The moves that need the clusters' parameters: unrounding the rows, and learning the base.

The parameters are drawn given the partition, used, and forgotten again.
"""

from typing import NamedTuple

import numpy as np

from ..._compile import inlined, subroutine
from ..._types import Floats
from ..kernels.interface import Kernel
from .state import Chain, occupied, recount


class Latent(NamedTuple):
    """What is unknown besides the partition. An array without rows switches its move off."""

    #: The cell in which each row's true value lies.
    lower: Floats
    width: Floats
    #: By column, the bound below a learnt scale.
    floor: Floats


@subroutine
def update_latent(kernel: Kernel, chain: Chain, latent: Latent, rng: np.random.Generator) -> None:
    slots = occupied(chain)
    for slot in slots:
        kernel.draw(chain.clusters[slot], rng)
    for i in range(len(latent.lower)):
        _unround(kernel, chain, latent, i, rng)
    if len(latent.floor) > 0:
        kernel.learn(chain.clusters, slots, latent.floor, rng)
    recount(kernel, chain)


@inlined
def _unround(
    kernel: Kernel, chain: Chain, latent: Latent, i: int, rng: np.random.Generator
) -> None:
    """Metropolis, with a proposal that is uniform on the row's cell."""
    row, candidate, cluster = chain.rows[i], chain.trial[0], chain.clusters[chain.labels[i]]
    for column in range(len(row)):
        candidate[column] = latent.lower[i, column] + latent.width[i, column] * rng.random()
    loss = kernel.log_likelihood(cluster, row) - kernel.log_likelihood(cluster, candidate)
    if loss < rng.standard_exponential():
        for column in range(len(row)):
            row[column] = candidate[column]

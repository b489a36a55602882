"""Geweke's test of the updates for a learnt base and for rounding.

A sweep given the data, then new data given the rest, must keep the joint distribution, which is
also drawn directly. A right sampler fails one of these with a chance of about 1e-4.
"""

import numpy as np
import pytest

import exactbayes as eb
from exactbayes.mixture.hyperpriors import draw_base, learnt_values, scale_floor
from exactbayes.mixture.kernels import kernel_for
from exactbayes.mixture.sampler.loop import Plan
from exactbayes.mixture.sampler.runner import Runner
from exactbayes.mixture.sampler.state import Seating
from exactbayes.mixture.sampler.uncollapsed import Latent
from mixture_cases import FAMILIES, Z_LIMIT

N, ROUNDS = 5, 2400
#: Coarse enough that the rounding matters and the floor is felt.
STEPS = {"NormalGamma": [1.2], "DiagonalNormalGamma": [1.2, 3], "NormalInverseWishart": [1.2, 3]}


def true_rows(base, labels, rng):
    atoms = base._draw((labels.max() + 1,), rng)
    by_row = {name: values[labels] for name, values in atoms.items()}
    return base._sample(by_row, np.empty((N, 0)), rng).reshape(N, -1)


def statistics(base, labels, rows, steps):
    kappa, scale = map(np.ravel, learnt_values(base).values())
    same = labels[:, None] == labels
    gaps = np.abs(rows[:, None] - rows) / steps
    close = np.exp(-3 * gaps)[same].sum(axis=0)
    tilt = np.tanh(np.prod(rows[0] - rows[1])) * same[0, 1]
    offsets = np.mean(rows / steps - np.rint(rows / steps), axis=0)
    return [len(set(labels)), *np.log(kappa), *np.arcsinh(scale), *close, tilt, *offsets]


def z_scores(family, plant=lambda latent: latent):
    given, steps, rng = FAMILIES[family][0], np.array(STEPS[family]), np.random.default_rng(3)
    law, kernel = eb.DPMixture(concentration=0.7, base=given)._law, kernel_for(given, N)
    direct = []
    for _ in range(ROUNDS):
        base, labels = draw_base(given, steps, rng), law.sample(N, rng)[1]
        direct.append(statistics(base, labels, true_rows(base, labels, rng), steps))

    latent = Latent(np.zeros((N, len(steps))), np.tile(steps, (N, 1)), scale_floor(given, steps))
    seating = Seating.of(0.0, law.log_v(N, N), N)
    runner = Runner(kernel, base, latent.lower, labels, seating, rng, plant(latent))
    chain, chained = runner.chain, []
    for _ in range(ROUNDS):
        chain.rows[:] = true_rows(base, chain.labels, rng)
        runner.latent.lower[:] = (np.rint(chain.rows / steps) - 0.5) * steps
        run = runner.run(Plan(thin=8, proposals=1), draws=1)
        base = kernel.unpack(given, run.clusters[:1, 1:])._take(0)
        chained.append(statistics(base, chain.labels, chain.rows, steps))

    batches = np.reshape(chained, (40, ROUNDS // 40, -1)).mean(axis=1)
    error = np.sqrt(batches.var(axis=0, ddof=1) / 40 + np.var(direct, axis=0) / ROUNDS)
    return np.abs(batches.mean(axis=0) - np.mean(direct, axis=0)) / error


@pytest.mark.parametrize("family", STEPS)
def test_joint_distribution_is_kept(family):
    assert z_scores(family).max() < Z_LIMIT


@pytest.mark.parametrize("family", ["NormalGamma", "NormalInverseWishart"])
@pytest.mark.parametrize("field", ["width", "floor"])
def test_a_planted_error_is_caught(family, field):
    def plant(latent):
        return latent._replace(**{field: 0.4 * getattr(latent, field)})

    assert z_scores(family, plant).max() > Z_LIMIT

"""Geweke's test of the updates for a learnt base and for rounding.

A sweep given the data, then new data given the rest, must keep the joint distribution, which is
also drawn directly. A right sampler fails one of these with a chance of about 1e-4.
"""

import numpy as np
import pytest

import exactbayes as eb
from exactbayes.families.contract import family_of
from exactbayes.mixture.hyperpriors import draw_base, learnt_values, scale_floor
from exactbayes.mixture.kernels.chain import ChainState, Target
from exactbayes.mixture.kernels.collapsed.loop import CollapsedPlan
from exactbayes.mixture.kernels.collapsed.runner import Runner
from exactbayes.mixture.kernels.latent import Latent
from exactbayes.mixture.kernels.uncollapsed.kernel import UncollapsedPlan, UncollapsedRunner
from exactbayes.mixture.prior import partition_law
from mixture_cases import FAMILIES, Z_LIMIT
from mixture_tiers import by_family

N, ROUNDS = 5, 2400
COLLAPSED, UNCOLLAPSED = (
    CollapsedPlan(thin=8, proposals=2, patience=2),
    UncollapsedPlan(4, held=2, proposal_rate=0.3, langevin_moves=2, births_and_deaths=4),
)
#: Coarse enough that the rounding matters and the floor is felt.
STEPS = {"NormalGamma": [1.2], "DiagonalNormalGamma": [1.2, 3], "NormalInverseWishart": [1.2, 3]}


def true_rows(base, labels, rng):
    atoms = family_of(base).draw((labels.max() + 1,), rng)
    by_row = {name: values[labels] for name, values in atoms.items()}
    return family_of(base).sample(by_row, N, {}, rng).reshape(N, -1)


def statistics(base, labels, rows, steps):
    kappa, scale = map(np.ravel, learnt_values(base).values())
    same = labels[:, None] == labels
    gaps = np.abs(rows[:, None] - rows) / steps
    close = np.exp(-3 * gaps)[same].sum(axis=0)
    tilt = np.tanh(np.prod(rows[0] - rows[1])) * same[0, 1]
    offsets = np.mean(rows / steps - np.rint(rows / steps), axis=0)
    return [len(set(labels)), *np.log(kappa), *np.arcsinh(scale), *close, tilt, *offsets]


def z_scores(family, plant=lambda latent: latent, plan=COLLAPSED):
    given, steps, rng = FAMILIES[family][0], np.array(STEPS[family]), np.random.default_rng(3)
    law = partition_law(eb.DPMixture(concentration=0.7, base=given))
    direct = []
    for _ in range(ROUNDS):
        base, labels = draw_base(given, steps, rng), law.sample(N, rng)[1]
        direct.append(statistics(base, labels, true_rows(base, labels, rng), steps))

    latent = Latent(np.zeros((N, len(steps))), np.tile(steps, (N, 1)), scale_floor(given, steps))
    target = Target(given, law, latent.lower, plant(latent))
    kind = UncollapsedRunner if isinstance(plan, UncollapsedPlan) else Runner
    runner, chained = kind(target, ChainState.start(target, labels, rng)), []
    for _ in range(ROUNDS):
        rows, labels = runner.seating.rows, runner.seating.labels
        rows[:] = true_rows(base, labels, rng)
        latent.lower[:] = (np.rint(rows / steps) - 0.5) * steps
        runner.set_labels(labels)
        run = runner.run(plan, draws=1)
        base = family_of(runner.family.unpack(given, run.clusters[:1, 1:])).take(0).prior
        chained.append(statistics(base, runner.seating.labels, rows, steps))

    batches = np.reshape(chained, (40, ROUNDS // 40, -1)).mean(axis=1)
    error = np.sqrt(batches.var(axis=0, ddof=1) / 40 + np.var(direct, axis=0) / ROUNDS)
    return np.abs(batches.mean(axis=0) - np.mean(direct, axis=0)) / error


@pytest.mark.parametrize("family", by_family(STEPS))
def test_joint_distribution_is_kept(family):
    assert z_scores(family).max() < Z_LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("family", ["NormalGamma", "NormalInverseWishart"])
@pytest.mark.parametrize("field", ["width", "floor"])
def test_a_planted_error_is_caught(family, field):
    def plant(latent):
        return latent._replace(**{field: 0.4 * getattr(latent, field)})

    assert z_scores(family, plant).max() > Z_LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("family", ["NormalGamma", "NormalInverseWishart"])
def test_the_uncollapsed_sweep_keeps_it_too(family):
    assert z_scores(family, plan=UNCOLLAPSED).max() < Z_LIMIT


@pytest.mark.slow
def test_a_planted_error_in_the_uncollapsed_sweep_is_caught():
    def plant(latent):
        return latent._replace(width=0.4 * latent.width)

    assert z_scores("NormalGamma", plant, UNCOLLAPSED).max() > Z_LIMIT

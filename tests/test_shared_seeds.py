"""Users draw two posteriors with one seed, and subtract. The draws must be independent."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import exactbayes as eb

DRAWS = 1000
FIRST, SECOND = np.array([2.3, -0.4, 4.1, 1.7, 3.2]), np.array([2.9, -0.1, 4.0, 2.2, 3.9])
BASE = eb.NormalGamma(mean=0, kappa=0.5, shape=3, rate=2)


def drawn(posterior, name, seed):
    return posterior.draw(DRAWS, 1, seed)["posterior"][name].values.ravel()


def solved(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 5), 1, observed=y)
    return eb.solve(model)


def of_blocks(y):
    return eb.Independent(blocks={"a": BASE, "b": BASE}).update({"a": y, "b": y})


def of_process(y, seed):
    process = eb.DirichletProcess(concentration=0.1, base=stats.norm(2, 2)).update(y)
    return process.functional(lambda G: G.mean(), draws=DRAWS, random_seed=seed)


MIXTURE = eb.DPMixture(concentration=eb.Gamma(shape=1, rate=1), base=BASE)
WAYS = {
    "conjugate": lambda y, seed: drawn(BASE.update(y), "mu", seed),
    "blocks": lambda y, seed: drawn(of_blocks(y), "mu_a", seed),
    "Student-t": lambda y, seed: drawn(eb.StudentT(df=4, base=BASE).update(y), "mu", seed),
    "mixture": lambda y, seed: drawn(MIXTURE.update(y), "n_clusters", seed),
    "solution": lambda y, seed: drawn(solved(y), "mu", seed),
    "process": of_process,
}


def z_of_correlation(a, b):
    return abs(stats.spearmanr(a, b).statistic) * np.sqrt(DRAWS)


@pytest.mark.parametrize("way", WAYS)
def test_one_seed_repeats_a_posterior_and_keeps_two_apart(way):
    first, again, second = (WAYS[way](y, 1) for y in (FIRST, FIRST, SECOND))
    np.testing.assert_allclose(first, again, rtol=1e-9)
    assert z_of_correlation(first, second) < 4


def binomial(successes):
    with pm.Model() as model:
        pm.Binomial("y", 20, pm.Beta("mu", 1, 1), observed=successes)
    return eb.solve(model)


@pytest.mark.parametrize(
    ("build", "values"),
    [
        (binomial, (14, 6)),
        (lambda mean: eb.NormalMean(mean=mean, sd=3, noise_sd=1), (1.7e9, 1.7e9 + 5)),
    ],
    ids=["the same numbers in another order", "timestamps"],
)
def test_posteriors_that_are_much_alike_are_kept_apart(build, values):
    assert z_of_correlation(*(drawn(build(each), "mu", 1) for each in values)) < 4


def test_processes_that_differ_only_in_their_base_are_kept_apart():
    processes = (eb.DirichletProcess(concentration=1, base=stats.norm(at)) for at in (0, 1))
    means = (x.functional(lambda G: G.mean(), draws=DRAWS, random_seed=1) for x in processes)
    assert z_of_correlation(*means) < 4


def test_shared_random_numbers_would_be_seen(monkeypatch):
    monkeypatch.setattr("exactbayes._core.posterior._checksum", lambda _: 0)
    first, second = (WAYS["conjugate"](y, 1) for y in (FIRST, SECOND))
    assert z_of_correlation(first, second) > 20


def test_rounding_in_the_last_digits_does_not_change_the_stream():
    nearly = eb.BetaBinomial(a=2.3 + 1e-15, b=4)
    assert_array_equal(
        *(drawn(each, "p", 1).round(9) for each in (nearly, eb.BetaBinomial(a=2.3, b=4)))
    )

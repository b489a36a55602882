"""On PyMC 6.3, what it gets wrong is refused. On a later one, the same models get right answers."""

from contextlib import nullcontext

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import exactbayes as eb
from exactbayes.checks.calibration.template import Template
from exactbayes.graph.reading import faults
from exactbayes.graph.reading.model import log_density
from solver_cases import solved


def refused_if_faulty(match, kind=eb.NotSolvableError):
    return pytest.raises(kind, match=match) if faults.HAS_FAULTS else nullcontext()


def model_of(write):
    with pm.Model() as model:
        write()
    return model


def test_a_censored_wald():
    model = model_of(lambda: pm.Censored("x", pm.Wald.dist(2, 3), lower=1, upper=None))
    with refused_if_faulty(r"x needs the cdf of Wald, which PyMC 6\.3.* Upgrade"):
        (found,) = log_density(model, {"x": [1.0]})
        assert found == pytest.approx(stats.invgauss(2 / 3, scale=3).logcdf(1))


def test_a_truncated_discrete_uniform():
    model = model_of(lambda: pm.Truncated("k", pm.DiscreteUniform.dist(0, 4), lower=1, upper=3))
    with refused_if_faulty("k needs the cdf of DiscreteUniform"):
        assert log_density(model, {"k": [2]}) == pytest.approx(-np.log(3))


def test_the_correlations_of_three():
    model = model_of(lambda: pm.LKJCorr("corr", n=3, eta=1))
    factor = np.linalg.cholesky(0.4 + 0.6 * np.eye(3))
    with refused_if_faulty("corr needs the density of LKJCorr"):
        # Uniform on a volume of π²/2, times the Jacobian from the factor.
        (found,) = log_density(model, {"corr": factor[None]})
        assert found == pytest.approx(np.log(factor[1, 1] * 2 / np.pi**2))


def test_one_correlation_has_its_posterior_and_no_wrong_evidence():
    solution = solved(lambda: pm.LKJCorr("corr", n=2, eta=3))
    assert solution.marginals()["corr"].std()[1, 0] == pytest.approx(7**-0.5, abs=1e-5)
    exact = pytest.approx(0, abs=1e-5)
    assert solution.log_evidence == (None if faults.HAS_FAULTS else exact)


@pytest.mark.parametrize("n", [2, 3])
def test_only_one_correlation_can_be_simulated(n):
    model = model_of(lambda: pm.LKJCholeskyCov("cov", n=n, eta=2, sd_dist=pm.Exponential.dist(1)))
    with refused_if_faulty("draws of LKJCholeskyCov", ValueError) if n > 2 else nullcontext():
        Template(model)


def test_the_same_families_are_sound_without_their_cdfs(monkeypatch):
    def write():
        mean = pm.math.clip(pm.Normal("a"), 1, 2)
        pm.Wald("y", mean, 3, observed=1.5)
        pm.Censored("z", pm.Normal.dist(pm.DiscreteUniform("k", 0, 3)), lower=0, observed=0)

    monkeypatch.setattr(faults, "HAS_FAULTS", True)
    (found,) = log_density(model_of(write), {"a": [0.0], "k": [1]})
    parts = stats.norm.logpdf(0), stats.invgauss(1 / 3, scale=3).logpdf(1.5), special.log_ndtr(-1)
    assert found == pytest.approx(sum(parts) - np.log(4))

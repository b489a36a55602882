"""References for the solver's tests, by plain sums that share no code with it."""

from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
from scipy import special

from exactbayes.graph.operations.elementwise import ELEMENTWISE
from exactbayes.solver.solve import solve_lazily


def solved(write, *arguments):
    with pm.Model() as model:
        write(*arguments)
    return solve_lazily(model, random_seed=0, progressbar=False)


def grid(*axes):
    """Midpoints of equal cells, for axes given as (lower, upper, cells)."""
    centres = [low + (np.arange(n) + 0.5) * (high - low) / n for low, high, n in axes]
    log_cell = sum(np.log((high - low) / n) for low, high, n in axes)
    return *(x.ravel() for x in np.meshgrid(*centres, indexing="ij")), log_cell


@dataclass
class Sum:
    """A posterior known by its log mass at some points."""

    log_masses: np.ndarray

    @property
    def log_evidence(self):
        return special.logsumexp(self.log_masses)

    def moments(self, values, variances=0.0):
        weights = special.softmax(self.log_masses)
        mean = np.tensordot(weights, values, 1)
        return mean, np.sqrt(np.tensordot(weights, (values - mean) ** 2 + variances, 1))


def true_error(marginal, mean, sd):
    return np.max(np.maximum(np.abs(marginal.mean() - mean), np.abs(marginal.std() - sd)) / sd)


def assert_within_error(solution, expected, most=1e-4):
    """The stated error covers the true one, and is itself no more than ``most``."""
    for name, (mean, sd) in expected.items():
        marginal = solution.marginals()[name]
        assert true_error(marginal, mean, sd) <= np.max(marginal.error) <= most, name


def assert_same_distribution(marginal, exact, most=1e-4):
    q = np.reshape([0.001, 0.025, 0.2, 0.5, 0.7, 0.975, 0.999], (-1, *[1] * len(marginal.shape)))
    x = exact.ppf(q)
    assert true_error(marginal, exact.mean(), exact.std()) <= np.max(marginal.error) <= most
    assert np.abs(marginal.cdf(x) - q).max() <= np.max(marginal.cdf_error) <= 10 * most
    assert (np.abs(marginal.ppf(q) - x) / exact.std())[1:-1].max() <= 30 * most


def gaussian_sum(log_priors, prior_covariances, design, noise_variances, y):
    """For y ~ Normal(design @ x, noise), x ~ Normal(0, covariance), at each of some points."""
    cross = prior_covariances @ design.T
    total = design @ cross + noise_variances[..., None] * np.eye(len(y))
    inverse = np.linalg.inv(total)
    logs = -(np.linalg.slogdet(2 * np.pi * total).logabsdet + inverse @ y @ y) / 2
    gain = cross @ inverse
    variances = (prior_covariances - gain @ cross.mT).diagonal(axis1=-2, axis2=-1)
    return Sum(log_priors + logs), gain @ y, variances


def misdescribe(monkeypatch, name, **rules):
    """Plants an error in an operation's record."""
    monkeypatch.setitem(ELEMENTWISE, name, replace(ELEMENTWISE[name], **rules))

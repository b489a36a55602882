"""Looks for mass of the field that draws from its Gaussian would never meet.

Weights cannot show a tail or a second peak where no draw goes. So each row's predictor and each
group's effect is scanned far out, and Newton's method climbs from far away.
"""

import numpy as np
from scipy import special

from ...._core.refusals import listed, refusal
from ...._numerics.chunks import IN_CACHE, chunks
from ....graph.node import Array, at_points
from ...blocks.laws import SinhRule
from ...integrators.integral import leverage
from ..fit.site_model import outer_values
from .groups import IndependentGroups
from .sampler import FieldSampler

#: The scores of a scan.
_SCAN = SinhRule(61, 100, 4)
#: Some thousands of draws go this far out, in sds.
_REACH = 4.0
#: Climbs start at so many draws, spread so many times as wide, and at the mirror image of the mean.
_SPREADS = np.array([3, 3, 10, 10, 30, 30, 100])
_STEPS = 100
#: A log density so far above the centre's is as telling as any, and does not overflow.
_HUGE = 300
#: Another peak matters if it is this far off, in sds, and moves a mean or an sd by this much.
_APART, _TOLERATED = 4, 1e-3


def beyond_reach(sampler: FieldSampler, groups: IndependentGroups) -> list[float]:
    """For each of the groups' rules, the error from what lies beyond its nodes, in sds."""
    approximation, z = sampler.block.approximation, _SCAN.offsets
    centre = sampler.sites.frame.at(np.zeros((1, sampler.density.dimension)))
    outer = outer_values(sampler.density, approximation, centre)
    sites = sampler.sites.centre
    gaussian = approximation.gaussian(outer, sites)
    mean, covariance = approximation.marginals(outer, gaussian)
    reaches = [max(rule.reach, _REACH) for rule in groups.rules]
    errors = np.zeros(len(reaches))
    level = approximation.likelihood(outer, mean[:, None]) - sites(mean[:, None])
    for a in range(mean.shape[1]):
        # Each row moves along one of its predictors, and the others follow as they covary.
        way = np.nan_to_num(
            covariance[:, a] / np.sqrt(covariance[:, a, a, None]), posinf=0, neginf=0
        )
        sums = np.zeros(())
        for at in chunks(len(z), approximation.likelihood.width, IN_CACHE):
            eta = mean[:, None] + z[at, None, None] * way[:, None]
            residuals = approximation.likelihood(outer, eta) - sites(eta)
            sums = sums + _sums((residuals - level)[0], at, reaches)
        errors = np.maximum(errors, _errors(sums))
    if len(groups.rules) > 1:
        x = gaussian.at(np.multiply.outer([z], groups.diagonal))
        residuals = sampler.residuals(
            outer, sites, approximation.effects(outer, x), groups.rules[1]
        )[0, :, 1:]
        sums = _sums(residuals - residuals[len(z) // 2], slice(None), reaches)
        errors = np.maximum(errors, _errors(sums))
    sampler.density.report(len(z) * (1 + mean.shape[1]) * approximation.draw_cost)
    return errors.tolist()


def _sums(residuals: Array, at: slice, reaches: list[float]) -> Array:
    """For each column, its tilted mass, and the part of its variance past each reach.

    What the Gaussian has there is left out, since the control variates count that.
    """
    z, widths = _SCAN.offsets[at], _SCAN.widths[at]
    tilted = np.exp(np.fmin(np.nan_to_num(residuals, nan=-np.inf) - z[:, None] ** 2 / 2, _HUGE))
    far = [np.where(np.abs(z) > reach, leverage(z) / 2, 0) * widths for reach in reaches]
    excess = np.maximum(tilted - np.exp(z[:, None] ** 2 / -2), 0)
    return np.vstack([widths @ tilted, np.array(far) @ excess])


def _errors(sums: Array) -> Array:
    return np.nan_to_num(sums[1:] / sums[0]).max(axis=1)


def require_one_peak(sampler: FieldSampler, rng: np.random.Generator) -> None:
    """For a field whose density is not known to be log-concave."""
    approximation, count = sampler.block.approximation, len(_SPREADS) + 2
    centre = sampler.sites.frame.at(np.zeros((count, sampler.density.dimension)))
    outer = outer_values(sampler.density, approximation, centre)
    gaussian = approximation.gaussian(at_points(outer, slice(1)), sampler.sites.centre)
    z = rng.standard_normal((1, len(_SPREADS), approximation.size)) * _SPREADS[:, None]
    x = np.vstack([gaussian.mean[0], -gaussian.mean[0], gaussian.at(z)[0]])[:, None]
    x = approximation.peak(outer, x, _STEPS)
    peaks = approximation.gaussian(outer, approximation.laplace(outer, x))
    log_masses = approximation.log_density(outer, x)[:, 0] + peaks.log_normaliser
    sds = np.hstack([gaussian.law(u).sd for u in approximation.unknowns])
    distances = (np.abs(x[:, 0] - gaussian.mean[0]) / sds).max(axis=1)
    shares = special.softmax(np.nan_to_num(log_masses, nan=-np.inf))
    sampler.density.report(3 * count * sampler.block.cost)
    if ((distances > _APART) & (shares * leverage(distances) > _TOLERATED)).any():
        names = listed(variable.name for variable in sampler.block.variables)
        raise refusal(f"the posterior of {names} has several modes, which no one Gaussian covers")

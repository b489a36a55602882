"""Metropolis moves on a mixture variable whose elements are independent given all else.

Where the data say little of each element, the elements hold their clusters still, and the clusters
hold the elements. These moves change both at once, and so also pass through the funnel at a narrow
cluster. Each costs one evaluation of the likelihood, and is accepted element by element or cluster
by cluster.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...._core.types import Floats, Ints, Unknowns
from ....families.gamma_precision import GammaPrecision
from ....families.normal_mean import NormalMean

#: A random walk's best step in one dimension, and in each of two, in the target's sds.
_STEP, _STEP_IN_TWO = 2.4, 1.6
#: A uniform to this power sets a step between the posterior's width and the cluster's. Arbitrary.
_RARITY = 8


class NormalBase(NamedTuple):
    """log p(mu, log sd) = −power × log sd − (rate + kappa (mu − mean)² / 2) / sd² + a constant."""

    mean: float
    kappa: float
    power: float
    rate: float
    free_mean: bool = True
    #: Every cluster's sd, if that is known.
    known_sd: float | None = None

    @classmethod
    def of(cls, base: Any) -> Self:
        if isinstance(base, NormalMean):
            assert base.noise_sd is not None
            return cls(base.mean, (base.noise_sd / base.sd) ** 2, 0, 0, known_sd=base.noise_sd)
        if isinstance(base, GammaPrecision):
            return cls(base.known_mean, 0, 2 * base.shape, base.rate, free_mean=False)
        return cls(base.mean, base.kappa, 2 * base.shape + 1, base.rate)

    def log_density(self, mu: Floats, sd: Floats) -> Floats:
        return (
            -self.power * np.log(sd) - (self.rate + self.kappa / 2 * (mu - self.mean) ** 2) / sd**2
        )

    def mu_and_sd(self, atoms: Unknowns) -> tuple[Floats, Floats]:
        if self.known_sd:
            return atoms["mu"], np.full_like(atoms["mu"], self.known_sd)
        sd = atoms["precision"] ** -0.5
        return atoms["mu"] if self.free_mean else np.full_like(sd, self.mean), sd

    def atoms(self, mu: Floats, sd: Floats) -> Unknowns:
        return ({"mu": mu} if self.free_mean else {}) | (
            {} if self.known_sd else {"precision": sd**-2}
        )


class Effects:
    """The elements less ``loc``, their labels and the components, as the moves change them.

    ``information`` is the curvature of each element's log likelihood. It only sets step sizes.
    """

    labels: Ints
    mu: Floats
    sd: Floats

    def __init__(
        self,
        base: NormalBase,
        log_likelihood: Callable[[Floats], Floats],
        values: Floats,
        information: Floats,
        rng: np.random.Generator,
    ) -> None:
        self._base, self._log_likelihood, self._rng = base, log_likelihood, rng
        self.values, self.information, self._now = values, information, log_likelihood(values)

    def redraw(self, weights: Floats) -> None:
        """Each element proposes a fresh draw from the mixture, and so can jump between modes."""
        n, cumulative = len(self.values), weights.cumsum()
        labels = cumulative.searchsorted(cumulative[-1] * self._rng.random(n))
        values = self.mu[labels] + self.sd[labels] * self._rng.standard_normal(n)
        self.labels = np.where(self._try_elements(values, 0.0), labels, self.labels)

    def walk(self) -> None:
        """A random walk within each cluster. A few steps are long, for an element far from home."""
        n, mu, sd = len(self.values), self.mu[self.labels], self.sd[self.labels]
        narrowing = (1 + self.information * sd**2) ** ((self._rng.random(n) ** _RARITY - 1) / 2)
        values = self.values + _STEP * sd * narrowing * self._rng.standard_normal(n)
        self._try_elements(values, ((self.values - mu) ** 2 - (values - mu) ** 2) / (2 * sd**2))

    def carry(self) -> None:
        """Each cluster shifts and stretches, and carries its elements: a non-centred move."""
        base, labels, count = self._base, self.labels, len(self.mu)
        information = np.bincount(labels, self.information, count)
        free = np.array([[base.free_mean], [base.known_sd is None]])
        noise = free * self._rng.standard_normal((2, count))
        forth = self._steps(information, self.sd)
        shift, log_stretch = forth * noise
        mu, sd = self.mu + shift, self.sd * np.exp(log_stretch)
        values = mu[labels] + (sd / self.sd)[labels] * (self.values - self.mu[labels])

        proposed, ratios = self._log_likelihood(values), forth / self._steps(information, sd)
        hastings = (free * np.log(ratios) + noise**2 * (1 - ratios**2) / 2).sum(axis=0)
        gain = base.log_density(mu, sd) - base.log_density(self.mu, self.sd) + hastings
        gain += np.bincount(labels, proposed - self._now, count)
        accepted = (gain > -self._rng.standard_exponential(count)) & (
            np.bincount(labels, minlength=count) > 0
        )
        self.mu, self.sd = np.where(accepted, mu, self.mu), np.where(accepted, sd, self.sd)
        self._take(accepted[labels], values, proposed)

    def curvature(self) -> Floats:
        """An estimate of ``information``, by differences over about one posterior sd."""
        step = (self.information + self.sd[self.labels] ** -2) ** -0.5
        sides = self._log_likelihood(self.values + step) + self._log_likelihood(self.values - step)
        found = (2 * self._now - sides) / step**2
        return np.where(np.isfinite(found), np.maximum(found, 0), self.information)

    def _steps(self, information: Floats, sd: Floats) -> Floats:
        """The sds of the proposals for each cluster's mean and log sd."""
        base = self._base
        precisions = (
            information + (base.kappa or 1) / sd**2,
            information * sd**2 + 2 * base.power + 1,
        )
        return _STEP_IN_TWO / np.sqrt(precisions)

    def _try_elements(self, values: Floats, gain: Floats | float) -> NDArray[np.bool_]:
        proposed = self._log_likelihood(values)
        accepted = proposed - self._now + gain > -self._rng.standard_exponential(len(values))
        self._take(accepted, values, proposed)
        return accepted

    def _take(self, accepted: NDArray[np.bool_], values: Floats, proposed: Floats) -> None:
        self.values = np.where(accepted, values, self.values)
        self._now = np.where(accepted, proposed, self._now)

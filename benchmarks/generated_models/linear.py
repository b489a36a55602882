"""Linear models with Normal noise: y = X β + Z w + noise, with w ~ N(0, τ² I).

In the basis of Z's singular vectors the rows are independent given β, with variances σ² + τ² d².
So β has a small weighted regression for each σ and τ, and no digits are lost as τ goes to zero.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, stats

from .case import POSITIVE, Case, Unknown
from .hierarchies import normal_law, over
from .truth import Key


@dataclass(frozen=True)
class Combination:
    """offset + of_beta · β + of_w · w, plus fresh noise if it is a missing outcome."""

    of_beta: np.ndarray
    of_w: np.ndarray
    offset: float = 0.0
    has_noise: bool = False


class Linear:
    """``prior_sds`` are β's, and are infinite for a flat prior."""

    def __init__(self, y: np.ndarray, x: np.ndarray, z: np.ndarray, prior_sds: np.ndarray) -> None:
        left, d, right = linalg.svd(z, full_matrices=False)
        rank = (d > 1e-10 * d.max()).sum()
        left, self.d, self.right = left[:, :rank], d[:rank], right[:rank]
        both = np.column_stack([x, y])
        self.inside = left.T @ both
        outside = both - left @ self.inside
        # A column that lies in Z's span leaves only rounding outside it.
        outside[:, linalg.norm(outside, axis=0) < 1e-12 * linalg.norm(both, axis=0)] = 0
        self.outside = linalg.qr(outside, mode="economic")[1]
        self.rows, self.prior_sds = len(y), prior_sds

    def given(self, sigma: np.ndarray, tau: np.ndarray, wanted: list[Combination]) -> tuple:
        sigma, tau = np.broadcast_arrays(np.atleast_1d(sigma), tau)
        count, d = len(self.prior_sds), self.d[:, None]
        variances = sigma**2 + (tau * d) ** 2
        prior = np.eye(count, count + 1) / self.prior_sds[:, None]
        scales = np.vstack(
            [
                variances**-0.5,
                np.tile(1 / sigma, (len(self.outside), 1)),
                np.ones((count, len(tau))),
            ]
        )
        columns = [c[:, None] * scales for c in np.vstack([self.inside, self.outside, prior]).T]
        # Modified Gram–Schmidt, for all the points at once.
        r = np.zeros((count + 1, count + 1, len(tau)))
        for i, column in enumerate(columns):
            r[i, i] = np.sqrt(np.einsum("rp,rp->p", column, column))
            for j in range(i + 1, count + 1):
                r[i, j] = np.einsum("rp,rp->p", column, columns[j]) / r[i, i]
                columns[j] -= column * (r[i, j] / r[i, i])
        proper = self.prior_sds[np.isfinite(self.prior_sds)]
        log_likelihood = (
            -(r[count, count] ** 2) / 2
            - np.log(variances).sum(0) / 2
            - (self.rows - len(d)) * np.log(sigma)
            - sum(np.log(r[i, i]) for i in range(count))
            - np.log(proper).sum()
            - (self.rows - count + len(proper)) * np.log(2 * np.pi) / 2
        )
        gains, means, spreads = tau**2 * d / variances, [], []
        for one in wanted:
            seen = self.right @ one.of_w
            unseen = linalg.norm(one.of_w - seen @ self.right) ** 2
            pulls = (self.inside.T * seen) @ gains
            solved = one.of_beta[:, None] - pulls[:count]
            for i in range(count):
                solved[i] = (solved[i] - (r[:i, i] * solved[:i]).sum(0)) / r[i, i]
            means.append(one.offset + pulls[count] + (solved * r[:count, count]).sum(0))
            own = unseen * (unseen > 1e-20 * (one.of_w @ one.of_w)) + seen**2 @ (
                sigma**2 / variances
            )
            spreads.append((solved**2).sum(0) + tau**2 * own + one.has_noise * sigma**2)
        return log_likelihood, means, spreads


def _scale(case: Case, name: str, unit: float, known: float, may_be_flat: bool) -> Unknown | float:
    if case.chance(known):
        case.lines.append(f"{name} = {(value := unit * case.between(0.3, 3))!r}")
        return value
    if may_be_flat and case.chance(0.15):
        case.has_evidence = False
        return case.unknown(name, [("HalfFlat()", _HALF_FLAT)], unit)
    return case.unknown(name, POSITIVE, unit)


class _HalfFlat:
    """Simulates as an exponential law, but has a constant density."""

    ppf, support = staticmethod(stats.expon.ppf), staticmethod(stats.expon.support)
    logpdf = staticmethod(np.zeros_like)


_HALF_FLAT = _HalfFlat()


def _finish(
    case: Case,
    unit: float,
    location: float,
    design: tuple[np.ndarray, np.ndarray, np.ndarray],
    scales: dict[str, Unknown | float],
    mean: str,
    wanted: dict[Key, Combination],
) -> None:
    """Simulates and observes y, perhaps with gaps, and sets the oracle."""
    (x, z, prior_sds), rng = design, case.rng
    values = {name: getattr(scale, "value", scale) for name, scale in scales.items()}
    y = x @ rng.normal(0, unit, x.shape[1]) + z @ rng.normal(0, values["tau"], z.shape[1])
    y = location + y + rng.normal(0, values["sigma"], len(y))
    if len(y) > 12 and case.has_evidence and case.chance(0.2):
        gaps = np.sort(rng.choice(len(y), case.pick([1, 2, 4]), replace=False))
        y[gaps] = np.nan
        wanted["y_unobserved", 0] = Combination(x[gaps[0]], z[gaps[0]], location, has_noise=True)
    case.data["data"], seen = y, ~np.isnan(y)
    case.add("y", f"Normal({mean}, sigma, observed=data)")

    def oracle(_: object) -> object:
        linear = Linear(y[seen] - location, x[seen], z[seen], prior_sds)

        def given(points: dict, _: bool) -> tuple:
            at = values | points
            return linear.given(at["sigma"], at["tau"], list(wanted.values()))

        unknowns = [scale for scale in scales.values() if isinstance(scale, Unknown)]
        return over(case, unknowns, given, dict.fromkeys(wanted, normal_law))

    case.oracle = oracle


def _intercept(case: Case, unit: float, may_be_flat: bool) -> tuple[float, float]:
    location, sd = case.location(unit), unit * case.between(1, 1000)
    if may_be_flat and case.chance(0.15):
        case.has_evidence, sd = False, np.inf
    case.add("mu", "Flat()" if np.isinf(sd) else f"Normal({location!r}, {sd!r})")
    return location, sd


def regression(case: Case) -> None:
    """Correlated columns in unlike units, perhaps more of them than rows, with a ridge prior."""
    n, rng, unit = case.size(500, large=0.08), case.rng, case.unit()
    count = int(case.between(1, 12))
    z = rng.normal(size=(n, count)) + case.pick([0, 1, 10]) * rng.normal(size=(n, 1))
    units = np.array([case.unit() if case.chance(0.3) else 1.0 for _ in range(count)])
    case.data |= {"X": z / units, "units": units}
    location, sd = _intercept(case, unit, n > 10)
    scales = {"tau": _scale(case, "tau", unit, 0.75, False)}
    scales["sigma"] = _scale(case, "sigma", unit, 0.15, n > count + 10)
    case.add("b", "Normal(0, tau * units)")
    case.add("d", "Deterministic(mu + X[0] @ b)")
    wanted = {
        ("mu", 0): Combination(np.ones(1), np.zeros(count), location),
        ("b", 0): Combination(np.zeros(1), np.eye(count)[0] * units[0]),
        ("d", 0): Combination(np.ones(1), z[0], location),
    }
    mean = "mu + " + case.pick(["X @ b", "pm.math.dot(X, b)", "(X * b).sum(axis=1)"])
    _finish(case, unit, location, (np.ones((n, 1)), z, np.array([sd])), scales, mean, wanted)


def hierarchy(case: Case) -> None:
    """Group effects that are centred, not centred, zero-sum, correlated, or a random walk."""
    groups, rng, unit = int(case.between(2, 30)), case.rng, case.unit()
    case.rows = n = groups + case.size(200, large=0.04) - 1
    g = case.data["g"] = np.append(np.arange(groups), rng.integers(groups, size=n - groups))
    location, sd = _intercept(case, unit, groups >= 8)
    scales = {"tau": _scale(case, "tau", unit, 0.05, groups >= 8)}
    scales["sigma"] = _scale(case, "sigma", unit, 0.35, n > groups + 8)
    root, kind = np.eye(groups), rng.integers(8)
    if kind < 3:
        case.add("a", f"Normal(mu, tau, shape={groups})")
    elif kind < 5:
        case.add("z", f"Normal(0, 1, shape={groups})")
        root = np.tri(groups) if case.chance(0.25) else root
        case.add("a", f"Deterministic(mu + tau * {'pt.cumsum(z)' if root[1, 0] else 'z'})")
    elif kind == 5:
        case.add("z", f"ZeroSumNormal(sigma=tau, shape={groups})")
        case.add("a", "Deterministic(mu + z)")
        root = linalg.null_space(np.ones((1, groups)))
    elif kind == 6:
        root = case.data["L"] = linalg.cholesky(
            linalg.toeplitz(case.between(0.2, 0.95) ** np.arange(groups)), lower=True
        )
        case.add("a", f"MvNormal(mu * np.ones({groups}), chol=tau * L)")
    else:
        start = "init_dist=pm.Normal.dist(mu, tau)"
        case.add("a", f"GaussianRandomWalk(sigma=tau, {start}, steps={groups - 1})")
        root = np.tri(groups)
    x, sds, mean = np.ones((n, 1)), [sd], "a[g]"
    if case.chance(0.4):
        case.data["x"] = rng.normal(size=n).round(2)
        case.add("b", f"Normal(0, {3 * unit!r})")
        x, sds, mean = np.column_stack([x, case.data["x"]]), [sd, 3 * unit], "a[g] + b * x"
    first, last = np.eye(len(sds))[[0, -1]]
    centre = Combination(first, np.zeros(root.shape[1]), location)
    wanted = {("mu", 0): centre, ("a", groups - 1): replace(centre, of_w=root[-1])}
    if len(sds) > 1:
        wanted["b", 0] = replace(centre, of_beta=last, offset=0.0)
    if case.chance(0.3):
        case.add("d", "Deterministic(a[1] - a[0])")
        wanted["d", 0] = Combination(0 * first, root[1] - root[0])
    _finish(case, unit, location, (x, root[g], np.array(sds)), scales, mean, wanted)

"""Models of many unknowns, whose oracle is a closed form with a grid over what is left."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import integrate as quadpack
from scipy import linalg, special, stats

from .axes import Discrete, continuous
from .case import LIGHT_POSITIVE, LIGHT_REAL, POSITIVE, PROBABILITY, Case, Unknown
from .quadrature import Quantity, integrate
from .truth import NO_MOMENT, Key, Marginal, Moment, Truth

#: The one axis of a model that has no unknown left.
_NOTHING = Discrete(np.zeros(1))


def normal_law(_: np.ndarray, mean: np.ndarray, variance: np.ndarray, x: float) -> np.ndarray:
    return special.ndtr((x - mean) / np.sqrt(variance))


def _gamma_law(_: np.ndarray, mean: np.ndarray, variance: np.ndarray, x: float) -> np.ndarray:
    return special.gammainc(mean**2 / variance, max(x, 0) * mean / variance)


def _beta_law(_: np.ndarray, mean: np.ndarray, variance: np.ndarray, x: float) -> np.ndarray:
    total = mean * (1 - mean) / variance - 1
    return special.betainc(mean * total, (1 - mean) * total, np.clip(x, 0, 1))


def over(case: Case, unknowns: list[Unknown], given: Callable, laws: dict[Key, Callable]) -> Truth:
    """``given`` takes the unknowns' values by name, and the flag for the second rule.

    It returns the log likelihood, and the means and the variances of ``laws``.
    """

    def integrand(points: np.ndarray, is_second: bool) -> list[np.ndarray]:
        values = {unknown.name: points[:, k] for k, unknown in enumerate(unknowns)}
        log_density, means, variances = given(values, is_second)
        log_density = log_density + sum(u.log_prior(values[u.name]) for u in unknowns)
        return np.broadcast_arrays(log_density, *values.values(), *means, *variances, points[:, 0])[
            :-1
        ]

    axes = [case.axes[unknown.name, 0] for unknown in unknowns] or [_NOTHING]
    quantities = [Quantity((unknown.name, 0)) for unknown in unknowns]
    return integrate(axes, integrand, quantities + [Quantity(*pair) for pair in laws.items()])


def conjugate(case: Case) -> None:
    """Rates or proportions by group, whose prior has up to two unknowns."""
    groups, rng = int(case.between(2, 30)), case.rng
    case.rows, is_rate = groups, case.chance(0.5)
    unknowns, texts, fixed = [], {}, {"a": case.between(0.5, 5), "b": case.between(0.5, 5)}
    for name in "ab":
        if case.chance(0.5):
            unknowns.append(case.unknown(name, LIGHT_POSITIVE[:4], 3.0))
        texts[name] = name if unknowns and unknowns[-1].name == name else repr(fixed[name])
    a, b = ((fixed | {u.name: u.value for u in unknowns})[name] for name in "ab")
    sizes = np.ceil(case.between(1, 1e5 if case.chance(0.2) else 50) * rng.uniform(0.3, 1, groups))
    unit = case.unit() if is_rate else 1.0
    if is_rate:
        y = rng.poisson(rng.gamma(a, 1 / b, groups) * sizes)
        case.data |= {"exposure": sizes / unit, "data": y}
        case.add("t", f"Gamma({texts['a']}, {texts['b']} / {unit!r}, shape={groups})")
        case.add("y", "Poisson(t * exposure, observed=data)")
    else:
        y = rng.binomial(sizes.astype(int), rng.beta(a, b, groups))
        case.data |= {"trials": sizes.astype(int), "data": y}
        case.add("t", f"Beta({texts['a']}, {texts['b']}, shape={groups})")
        case.add("y", "Binomial(trials, t, observed=data)")

    def given(values: dict, _: bool) -> tuple:
        a, b = (np.reshape((fixed | values)[name], (-1, 1)) for name in "ab")
        if is_rate:
            terms = special.gammaln(a + y) - special.gammaln(a) - special.gammaln(y + 1)
            terms = terms - a * np.log1p(sizes / b) - y * np.log1p(b / sizes)
            mean = unit * (a + y[:2]) / (b + sizes[:2])
            return terms.sum(1), mean.T, (mean**2 / (a + y[:2])).T
        terms = special.betaln(a + y, b + (sizes - y)) - special.betaln(a, b)
        terms -= np.log1p(sizes) + special.betaln(y + 1, sizes - y + 1)
        total = a + b + sizes[:2]
        mean = (a + y[:2]) / total
        return terms.sum(1), mean.T, (mean * (b + (sizes - y)[:2]) / total / (total + 1)).T

    laws = {("t", j): _gamma_law if is_rate else _beta_law for j in range(2)}
    case.oracle = lambda _: over(case, unknowns, given, laws)


def comparison(case: Case) -> None:
    """Two proportions, and a nonlinear function of both: an event, a ratio or a pole."""
    text, prior = case.pick(PROBABILITY[:3])
    a, b = prior.args or (1, 1)
    n, p = case.size(2000, large=0.05), case.rng.uniform(0.05, 0.6)
    y = case.rng.binomial(n, [p, min(p + case.rng.uniform(0, 3) * n**-0.5, 0.9)])
    case.add("p", text.replace(")", ", shape=2)"))
    case.add("y", f"Binomial({n}, p, observed={y.tolist()})")
    form = case.pick(["p[1] < p[0]", "p[1] - p[0]", "p[1] / p[0]", "1 / (p[1] - p[0])"])
    case.add("d", f"Deterministic({form})")

    def oracle(_: object) -> Truth:
        alphas, betas = a + y, b + n - y
        first, second = laws = [stats.beta(*pair) for pair in zip(alphas, betas, strict=True)]

        def chance_below(bound: Callable) -> tuple[float, float]:
            """P(p[1] ≤ bound(p[0])), by the tanh-sinh rule over the quantiles of p[0]."""
            cuts = first.cdf(np.sort(np.clip([0, *ends_of(bound), 1], 0, 1)))
            found = quadpack.tanhsinh(
                lambda q: second.cdf(bound(first.ppf(q))), cuts[:-1], cuts[1:], atol=1e-14
            )
            return found.integral.sum(), 10 * np.nansum(found.error) + 1e-13

        def ends_of(line: Callable) -> np.ndarray:
            """Where a straight line leaves [0, 1], and the integrand has a kink."""
            return (np.array([0, 1]) - line(0.0)) / (line(1.0) - line(0.0))

        if "<" in form:
            chance, error = chance_below(lambda p: p)
            sd = np.sqrt(chance * (1 - chance))
            derived = Marginal(Moment(chance, error), Moment(sd, error / sd))
        elif form.startswith("1 /"):
            derived = Marginal(NO_MOMENT, NO_MOMENT)
        elif "-" in form:
            mean, sd = second.mean() - first.mean(), np.hypot(first.std(), second.std())
            derived = Marginal(Moment(mean), Moment(sd), lambda x: chance_below(lambda p: p + x))
        else:
            alpha, total = alphas[0], alphas[0] + betas[0]
            mean = second.mean() * (total - 1) / (alpha - 1)
            square = second.moment(2) * (total - 1) * (total - 2) / ((alpha - 1) * (alpha - 2))
            derived = Marginal(
                Moment(mean) if alpha > 1 else NO_MOMENT,
                Moment(np.sqrt(square - mean**2), 1e-10 * mean) if alpha > 2 else NO_MOMENT,
                lambda x: chance_below(lambda p: p * x),
            )
        marginals = {
            ("p", j): Marginal(
                Moment(law.mean()), Moment(law.std()), lambda x, f=law.cdf: (f(x), 0)
            )
            for j, law in enumerate(laws)
        }
        evidence = Moment(stats.betabinom.logpmf(y, n, a, b).sum(), 1e-9)
        return Truth(evidence, marginals | {("d", 0): derived})

    case.oracle = oracle


def spike_and_slab(case: Case) -> None:
    """Several effects, each with two modes. The noise may be unknown."""
    case.rows = count = int(case.between(2, 9))
    unit, weight = case.unit(), case.between(0.1, 0.9)
    weights, sds = np.array([weight, 1 - weight]), unit * np.array([case.between(1e-3, 0.5), 3])
    case.data |= {"w": weights, "sds": sds}
    y = case.data["data"] = case.rng.normal(0, np.hypot(unit, case.rng.choice(sds, count)))
    unknowns = [case.unknown("s", POSITIVE[3:4], unit)] if case.chance(0.3) else []
    if case.chance(0.5):
        case.add("t", f"NormalMixture(w=w, mu=np.zeros(2), sigma=sds, shape={count})")
    else:
        case.add("z", f"Bernoulli(w[1], shape={count})")
        case.add("t", "Normal(0, pt.switch(z, sds[1], sds[0]))")
    case.add("y", f"Normal(t, {'s' if unknowns else repr(unit)}, observed=data)")

    def parts(noise: np.ndarray) -> tuple:
        """By point, effect and component: the log weight, the mean and the variance."""
        noise = np.reshape(noise, (-1, 1, 1))
        total = noise**2 + sds**2
        logs = np.log(weights) + stats.norm.logpdf(y[:, None], 0, np.sqrt(total))
        return logs, y[:, None] * sds**2 / total, noise**2 * (sds**2 / total)

    def given(values: dict, _: bool) -> tuple:
        logs, means, variances = parts(values.get("s", unit))
        shares = special.softmax(logs, -1)
        mean = (shares * means).sum(-1)
        variance = (shares * (variances + (means - mean[..., None]) ** 2)).sum(-1)
        return special.logsumexp(logs, -1).sum(1), mean.T[:2], variance.T[:2]

    def law(points: np.ndarray, x: float, j: int) -> np.ndarray:
        logs, means, variances = parts(points[:, 0] if unknowns else unit)
        return (special.softmax(logs, -1) * normal_law(points, means, variances, x)).sum(-1)[:, j]

    laws = {("t", j): lambda points, _, __, x, j=j: law(points, x, j) for j in range(2)}
    case.oracle = lambda _: over(case, unknowns, given, laws)


class _Counts:
    """Binomial or Poisson counts, as a function of their linear predictor."""

    def __init__(self, case: Case, predictor: np.ndarray, size: int) -> None:
        self.is_binomial, self.size = case.chance(0.6), size
        if self.is_binomial:
            self.y = y = case.rng.binomial(size, special.expit(predictor))
            self.constant = -np.log1p(size) - special.betaln(y + 1, size - y + 1)
            link = case.pick(["logit_p={}", "p=pm.math.invlogit({})"])
            self.text = f"Binomial({size}, {link}, observed=data)"
        else:
            self.y = y = case.rng.poisson(size * np.exp(predictor.clip(max=6)))
            self.constant = y * np.log(size) - special.gammaln(y + 1)
            self.text = f"Poisson({size} * pt.exp({{}}), observed=data)"
        case.data["data"] = y

    def log_likelihood(self, j: int, eta: np.ndarray) -> np.ndarray:
        cumulant = np.logaddexp(0, eta) if self.is_binomial else np.exp(eta)
        return self.constant[j] + self.y[j] * eta - self.size * cumulant

    def peak(self, j: int, mu: np.ndarray, tau: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mode of (eta − mu) / tau under a Normal prior, and its width, by damped Newton."""
        guess = np.log((self.y[j] + 0.5) / (self.size - self.is_binomial * self.y[j] + 0.5))
        z = tau * (guess - mu) / (tau**2 + 1 / (self.y[j] + 0.5))
        for _ in range(12):
            eta = mu + tau * z
            rate = special.expit(eta) if self.is_binomial else np.exp(eta)
            curvature = 1 + tau**2 * self.size * rate * (1 - self.is_binomial * rate)
            step = (tau * (self.y[j] - self.size * rate) - z) / curvature
            z = z + step.clip(-1.5 / tau, 1.5 / tau)
        return z, curvature**-0.5


def group_effects(case: Case) -> None:
    """Counts with a Normal effect for each group, centred or not. Each effect has a quadrature."""
    case.rows = groups = int(case.between(3, 10))
    unknowns = [case.unknown("mu", LIGHT_REAL[:1], 1.5)] if case.chance(0.35) else []
    centre, mu = ("mu", unknowns[0].value) if unknowns else ("0.5", 0.5)
    unknowns.append(case.unknown("tau", LIGHT_POSITIVE[:1] + LIGHT_POSITIVE[2:4]))
    counts = _Counts(
        case, case.rng.normal(mu, unknowns[-1].value, groups), int(case.between(5, 60))
    )
    if case.chance(0.5):
        case.add("a", f"Normal({centre}, tau, shape={groups})")
    else:
        case.add("z", f"Normal(0, 1, shape={groups})")
        case.add("a", f"Deterministic({centre} + tau * z)")
    case.add("y", counts.text.format("a"))
    reach = 4.0

    def nodes(j: int, mu: np.ndarray, tau: np.ndarray, v: np.ndarray) -> tuple:
        """The effect and the log integrand, at v in sinh-spaced widths from the mode."""
        mode, width = counts.peak(j, mu, tau)
        z = mode + 1.5 * width * np.sinh(v)
        logs = counts.log_likelihood(j, mu + tau * z) - z**2 / 2
        return mu + tau * z, logs + np.log(1.5 * width / np.sqrt(2 * np.pi)) + np.log(np.cosh(v))

    def given(values: dict, is_second: bool) -> tuple:
        mu, tau = np.reshape(values.get("mu", 0.5), (-1, 1)), values["tau"][:, None]
        v, step = np.linspace(-reach, reach, 46 if is_second else 37, retstep=True)
        total = 0.0
        # Groups with the same count have the same integral. The first group comes last.
        _, firsts, repeats = np.unique(counts.y, return_index=True, return_counts=True)
        for j, repeat in sorted(zip(firsts, repeats, strict=True), reverse=True):
            effect, logs = nodes(j, mu, tau, v)
            top = logs.max(1, keepdims=True)
            weights = np.exp(logs - top)
            total = total + repeat * (top[:, 0] + np.log(step * weights.sum(1)))
        weights /= weights.sum(1, keepdims=True)
        mean = (weights * effect).sum(1)
        return total, [mean], [(weights * (effect - mean[:, None]) ** 2).sum(1)]

    def oracle(_: object) -> Truth:
        truth = over(case, unknowns, given, {("a", 0): normal_law})
        # Given the rest, an effect is not Normal, so only its moments are right.
        truth.marginals["a", 0] = replace(truth.marginals["a", 0], cdf=None)
        return truth

    case.oracle = oracle


def rotated(case: Case) -> None:
    """A logistic or Poisson regression with a dense, square, orthogonal design.

    The prior is spherical, so the linear predictors are independent and each needs one axis.
    """
    case.rows = count = int(case.between(2, 13))
    unit, sd = case.unit(), case.between(0.5, 3)
    rotation = linalg.qr(case.rng.normal(size=(count, count)))[0]
    counts = _Counts(case, case.rng.normal(0, min(sd, 1), count), int(case.between(8, 2000)))
    case.data["X"] = rotation / unit
    case.add("b", f"Normal(0, {sd * unit!r}, shape={count})")
    case.add("eta", f"Deterministic({case.pick(['X @ b', 'pt.dot(X, b)', '(X * b).sum(-1)'])})")
    case.add("y", counts.text.format("eta"))

    def one(j: int) -> Truth:
        def integrand(points: np.ndarray, _: bool) -> list[np.ndarray]:
            eta = points[:, 0]
            return [counts.log_likelihood(j, eta) - (eta / sd) ** 2 / 2, eta]

        mode, width = counts.peak(j, 0.0, sd)
        axis = continuous(-np.inf, np.inf, sd * mode, sd * width)
        return integrate([axis], integrand, [Quantity(("eta", j))])

    def oracle(_: object) -> Truth:
        parts = [one(j) for j in range(count)]
        marginals = {key: value for part in parts for key, value in part.marginals.items()}
        moments = [
            (m.mean.value, m.sd.value, m.mean.error + m.sd.error) for m in marginals.values()
        ]
        means, sds, errors = unit * np.array(moments).T
        for j, column in enumerate(rotation.T):
            mean, spread = column @ means, np.linalg.norm(column * sds)
            marginals["b", j] = Marginal(Moment(mean, errors.sum()), Moment(spread, errors.sum()))
        total = sum(part.log_evidence.value - np.log(sd * np.sqrt(2 * np.pi)) for part in parts)
        return Truth(Moment(total, sum(part.log_evidence.error for part in parts)), marginals)

    case.oracle = oracle

"""Models of a few unknowns, whose oracle is PyMC's own density on a grid.

A model is priors, a predictor made of operations, a link, a likelihood and Deterministics. The
data are simulated from it. Every posterior here is proper.
"""

from types import SimpleNamespace

import numpy as np
from scipy import special, stats

from .axes import Discrete, continuous
from .case import (
    BOUNDED,
    KINKED,
    LIGHT_POSITIVE,
    LIGHT_REAL,
    POSITIVE,
    PROBABILITY,
    REAL,
    Case,
    Unknown,
)

SMOOTH = ["{}", "{}", "{}", "-{}", "pt.tanh({})", "pt.arcsinh({})", "pt.softplus({})", "pt.erf({})"]
SMOOTH += ["pt.arctan({})", "pt.sqrt(1 + {}**2)", "pt.log1p({}**2)", "(0.5 * {} + 1)"]
ROUGH = ["pt.abs({})", "pt.maximum({}, -0.3)", "pt.minimum({}, 0.8)", "pt.clip({}, -1.0, 1.5)"]
ROUGH += ["pt.switch({0} > 0.2, {0}, 0.3 * {0})", "pt.switch({0} < 0.5, {0}, {0} + 0.5)"]
#: From a real predictor to what a likelihood takes.
LINKS = {
    "real": ["{}"],
    "positive": ["pt.exp({})", "pt.exp({})", "pt.softplus({})", "(0.2 + {}**2)"],
    "probability": [
        "pt.sigmoid({})",
        "pm.math.invprobit({})",
        "(1 - pt.exp(-pt.exp({} / 2)))",
        "(0.25 + 0.7 * pt.sigmoid({}))",
    ],
}
# A likelihood is what it takes, its text, and a simulator. m is the linked predictor, s is a
# scale, k is a shape, and u is the unit of the data.
WITH_SCALE = [
    ("real", "Normal({m} * {u}, {s} * {u}", "rng.normal(m, s) * u"),
    ("real", "Normal({m} * {u}, {s} * {u}", "rng.normal(m, s) * u"),
    (
        "real",
        "StudentT(nu=4.0, mu={m} * {u}, sigma={s} * {u}",
        "(m + s * rng.standard_t(4, n)) * u",
    ),
    ("real", "Logistic({m} * {u}, {s} * {u}", "rng.logistic(m, s) * u"),
    ("real", "Gumbel({m} * {u}, {s} * {u}", "rng.gumbel(m, s) * u"),
    ("real", "LogNormal({m} + np.log({u}), {s}", "rng.lognormal(m, s) * u"),
    (
        "real",
        "Censored(pm.Normal.dist({m} * {u}, {s} * {u}), lower=None, upper=1.5 * {u}",
        "np.minimum(rng.normal(m, s), 1.5) * u",
    ),
]
WITH_SHAPE = [
    ("positive", "Gamma(1 + {s}, 1 / ({m} * {u})", "rng.gamma(1 + s, m) * u"),
    ("positive", "Weibull(0.5 + {s}, {m} * {u}", "rng.weibull(0.5 + s, n) * m * u"),
    (
        "positive",
        "NegativeBinomial(mu=3 * {m}, alpha=1 + {s}",
        "rng.poisson(rng.gamma(1 + s, 3 * m / (1 + s)))",
    ),
    ("real", "StudentT(nu=2 + {s}, mu={m} * {u}, sigma={u}", "(m + rng.standard_t(2 + s, n)) * u"),
]
BINARY = [
    ("probability", "Bernoulli({m}", "rng.binomial(1, m)"),
    ("real", "Bernoulli(logit_p={m}", "rng.binomial(1, pt.sigmoid(m))"),
    ("probability", "Binomial(12, {m}", "rng.binomial(12, m)"),
]
PLAIN = [
    *BINARY,
    ("positive", "Poisson(4 * {m}", "rng.poisson(4 * m)"),
    ("positive", "ZeroInflatedPoisson(0.7, 4 * {m}", "rng.poisson(4 * m) * (rng.random(n) < 0.7)"),
    ("positive", "Exponential({m} / {u}", "rng.exponential(u / m)"),
    ("positive", "Normal(0, {m} * {u}", "rng.normal(0, m) * u"),
    ("probability", "Geometric({m}", "rng.geometric(m)"),
    (
        "probability",
        "BetaBinomial(n=9, alpha=0.1 + 5 * {m}, beta=2.0",
        "rng.binomial(9, rng.beta(0.1 + 5 * m, 2))",
    ),
    ("probability", "Beta(0.5 + 6 * {m}, 3.0", "rng.beta(0.5 + 6 * m, 3)"),
]
#: Likelihoods with a kink, a jump or a mode for each row. A grid resolves them in one dimension.
SPIKY = [
    ("real", "Laplace({m} * {u}, {s} * {u}", "rng.laplace(m, s) * u"),
    ("real", "Cauchy({m} * {u}, {s} * {u}", "(m + s * rng.standard_cauchy(n)) * u"),
    ("positive", "Uniform(0, {m} * {u}", "rng.uniform(0, m) * u"),
]
#: NumPy under PyTensor's names, to simulate from a predictor's text.
_NUMPY = {
    "pt": SimpleNamespace(
        **vars(np),
        sigmoid=special.expit,
        softplus=special.softplus,
        erf=special.erf,
        switch=np.where,
    ),
    "pm": SimpleNamespace(math=SimpleNamespace(invprobit=special.ndtr)),
    "np": np,
}


def observe(
    case: Case, likelihoods: list, predictor: str, truths: dict, scale: str | None = None
) -> np.ndarray:
    """Adds a link, a likelihood and its simulated data."""
    takes, text, simulator = case.pick(likelihoods)
    scale, unit = scale or repr(case.between(0.2, 2)), case.unit()
    case.lines.append(f"m = {case.pick(LINKS[takes]).format(f'({predictor})')}")
    names = _NUMPY | case.data | truths
    m = eval(case.lines[-1].removeprefix("m = "), names) * np.ones(case.rows)
    m = m if takes == "real" else m.clip(1e-6, 1e6)
    given = {"rng": case.rng, "m": m, "s": eval(scale, names), "u": unit, "n": case.rows}
    case.data["data"] = eval(simulator, _NUMPY | given)
    call = text.format(m="m", s=scale, u=repr(unit)).replace(" * 1.0,", ",")
    case.add("y", f"{call}, observed=data)")
    return case.data["data"]


def _coefficient(case: Case, name: str, priors: list) -> Unknown:
    unit = case.unit()
    if priors is POSITIVE:
        return case.unknown(name, priors, unit)
    return case.unknown(name, priors, unit, case.location(unit))


def _covariate(case: Case) -> None:
    case.data["x"] = case.rng.normal(case.pick([0, 0, 0.5]), 0.6, case.rows).round(2)


def _truths(*unknowns: Unknown) -> dict[str, float]:
    return {unknown.name: unknown.value for unknown in unknowns}


def deterministics(case: Case, unknown: Unknown, name: str = "d") -> None:
    """Perhaps adds a function of one unknown: smooth, steep, a step, a rare event or a pole."""
    z, sd = unknown.standard, case.rows**-0.5
    near = float(f"{unknown.truth + sd * case.rng.normal():.4g}")
    forms = [
        f"{case.pick(SMOOTH + ROUGH).format(z)} * {case.unit()!r}",
        f"({z} - {near})**2",
        f"pt.sigmoid(({z} - {near}) / {case.between(1e-4, 1) * sd:.3g})",
        f"pm.math.invprobit(({z} - {near}) / {case.between(1e-3, 1) * sd:.3g})",
        f"{z} > {near}",
        f"pt.switch({z} > {unknown.truth + 4 * sd:.4g}, 1.0, 0.0)",
    ]
    if unknown.law.support()[0] == 0:
        forms += [f"pt.log({z})", f"1 / {z}", f"pt.sqrt({z})"]
    if unknown.law.dist.name in {"norm", "uniform", "truncnorm"}:
        forms += [f"pt.exp({z} / 2)"]
    if case.chance(0.6):
        case.derive(name, case.pick(forms))


def one_unknown(case: Case) -> None:
    case.size(300, large=0.03)
    a = _coefficient(case, "a", case.pick([REAL, REAL, REAL + KINKED, POSITIVE]))
    case.mark(a, np.linspace(-6, 6, 13) if case.rows <= 300 else [-a.truth])
    _covariate(case)
    term = a.standard
    for _ in range(case.pick([1, 1, 2])):
        term = f"({case.pick(SMOOTH * 2 + ROUGH).format(term)})"
    predictor = case.pick(["{}", "{} * x", "{} + x", "0.5 - {} * x"]).format(term)
    likelihoods = WITH_SCALE + WITH_SHAPE + PLAIN + SPIKY * (case.rows <= 30)
    observe(case, likelihoods, predictor, _truths(a))
    deterministics(case, a)
    if case.chance(0.05):
        case.add("penalty", f"Potential(-0.5 * pt.log1p({a.standard}**2))")


def two_unknowns(case: Case) -> None:
    case.size(40 if case.chance(0.95) else 1000)
    a = _coefficient(case, "a", REAL)
    case.mark(a, [-a.truth])
    _covariate(case)
    term = case.pick(SMOOTH).format(a.standard)
    if case.chance(0.5):
        b = _coefficient(case, "b", LIGHT_REAL + BOUNDED)
        predictor = case.pick(["{} + {} * x", "{} * x - {}", "{} + pt.tanh({} * x)"])
        observe(case, WITH_SCALE + PLAIN, predictor.format(term, b.standard), _truths(a, b))
        if case.chance(0.3):
            case.derive("e", case.pick(["{} - {}", "{} + 2 * {}"]).format(a.standard, b.standard))
    else:
        has_scale = case.chance(0.7)
        case.rows = max(case.rows, 3)  # With fewer, the funnel at a scale of zero is too narrow.
        _covariate(case)
        b = case.unknown("b", POSITIVE if has_scale else LIGHT_POSITIVE, case.unit())
        predictor = case.pick(["{}", "{} + x"]).format(term)
        likelihoods = WITH_SCALE if has_scale else WITH_SHAPE
        observe(case, likelihoods, predictor, _truths(a, b), b.standard)
    if case.chance(0.4):
        deterministics(case, case.pick([a, b]))


def modes(case: Case) -> None:
    """Mirror images, roots of a polynomial, outliers, a spike in the prior, or swapped labels."""
    n, rng, kind = case.size(60), case.rng, case.rng.integers(5)
    noise, marks = case.between(0.01, 1), np.linspace(-12, 12, 49)
    if kind == 0:
        a = case.unknown("a", [("Normal({m} + {s}, 2 * {s})", stats.norm(1, 2))], case.unit())
        fold = case.pick(["{}**2", "pt.abs({})", "pt.cosh({})", "({} - 0.7)**2", "{}**4 / 9"])
        observe(case, WITH_SCALE[:4], fold.format(a.standard), _truths(a), repr(noise))
    elif kind == 1:
        a = _coefficient(case, "a", REAL)
        roots = (a.truth + np.append(0, rng.normal(0, 2, case.pick([1, 2, 3])))).round(2)
        product = " * ".join(f"({a.standard} - {root})" for root in roots)
        observe(case, WITH_SCALE[:4], product, _truths(a), repr(noise))
        marks = [*marks, *roots]
    elif kind == 2:
        a = _coefficient(case, "a", REAL)
        case.data["data"] = rng.normal(a.truth, 2, min(n, 8)).round(3)
        nu = case.pick([1.0, 2.0, 4.0])
        case.add("y", f"StudentT(nu={nu}, mu={a.standard}, sigma={noise / 5:.3g}, observed=data)")
        marks = [*marks, *case.data["data"]]
    elif kind == 3:
        spike, weight = round(rng.normal(0, 2), 2), case.between(0.01, 0.9)
        text = f"NormalMixture(w=[{weight}, 1 - {weight}], mu=[{spike} * {{s}}, 0.0], "
        text += f"sigma=[{case.between(1e-4, 0.3)} * {{s}}, 3 * {{s}}])"
        a = case.unknown("a", [(text, stats.norm(spike, 1))], case.unit())
        observe(case, WITH_SCALE[:4], a.standard, _truths(a), repr(round(n**0.5, 2)))
        marks = [*marks, spike]
    else:
        a, b = (case.unknown(name, LIGHT_REAL[1:3]) for name in "ab")
        weight, noise = case.pick([0.5, 0.3, 0.45]), case.between(0.4, 1)
        means = np.where(rng.random(min(n, 25)) < weight, a.truth, b.truth)
        case.data["data"] = rng.normal(means, noise)
        mixture = f"w=[{weight}, 1 - {weight}], mu=pt.stack([a, b]), sigma={noise}"
        case.add("y", f"NormalMixture({mixture}, observed=data)")
        case.mark(b, [a.truth])
        case.mark(a, [b.truth])
        return
    case.mark(a, marks)
    deterministics(case, a)


def periodic(case: Case) -> None:
    """A frequency, a period or a phase, with as many peaks as there are cycles in the data."""
    n, rng, kind = int(case.between(5, 150)), case.rng, case.rng.integers(3)
    case.rows, unit = n, case.unit()
    times = np.arange(n) if case.chance(0.5) else np.sort(rng.uniform(0, n, n)).round(2)
    case.data["x"] = times * 1.0
    frequencies = np.linspace(0.02, 3, n + 20)
    if kind == 0:
        a = case.unknown("a", [("Uniform(0.02 * {s}, 3 * {s})", stats.uniform(0.02, 2.98))], unit)
        angle, marks = f"{a.standard} * x", frequencies
    elif kind == 1:
        a = case.unknown("a", [("Uniform(2.2 * {s}, 40 * {s})", stats.uniform(2.2, 37.8))], unit)
        angle, marks = f"2 * np.pi * x / {a.standard}", 2 * np.pi / frequencies
    else:
        a = case.unknown("a", LIGHT_REAL + BOUNDED, unit)
        angle, marks = f"{case.between(0.5, 5)} * {a.standard} + x", np.linspace(-25, 25, 126)
    case.mark(a, marks)
    wave = f"{case.between(0.3, 3)} * pt.{case.pick(['sin', 'cos'])}({angle})"
    observe(case, WITH_SCALE[:4] + PLAIN[1:4], wave, _truths(a))


def discrete(case: Case) -> None:
    """A change point, a population's size, a choice between models, or a label for each row."""
    n, rng, kind = case.size(40), case.rng, case.rng.integers(6)
    if kind == 0:
        case.data["x"] = np.arange(n)
        case.count("k", f"DiscreteUniform(0, {n})", 0, n)
        a = _coefficient(case, "a", REAL)
        predictor = f"pt.switch(x < k, {a.standard}, 0.5)"
        observe(case, WITH_SCALE + PLAIN, predictor, _truths(a) | {"k": rng.integers(n + 1)})
    elif kind == 1:
        mean = case.between(3, 150)
        priors = [f"Poisson({mean})", f"NegativeBinomial(mu={mean}, alpha=20.0)"]
        priors += [f"ZeroInflatedPoisson(0.3, {mean})"]
        case.count("k", case.pick(priors), 0, int(5 * mean + 50), is_cut=True)
        p = case.unknown("p", PROBABILITY)
        case.data["data"] = rng.binomial(rng.poisson(mean), p.truth, min(n, 3))
        case.add("y", "Binomial(k, p, observed=data)")
    elif kind == 2:
        low, high = case.between(1, 10), case.between(30, 1000)
        case.count("z", f"Bernoulli({case.between(0.01, 0.9)})", 0, 1)
        case.count("k", f"Poisson(pt.switch(z, {high}, {low}))", 0, int(2 * high + 80), True)
        seen = rng.poisson(low)
        forms = [f"BetaBinomial(n=k, alpha=1.0, beta={case.between(1, 30)}, observed={seen})"]
        forms += [f"Poisson(1 + pt.sqrt(k), observed={seen})", f"Cauchy(k, 3.0, observed={seen})"]
        case.add("y", case.pick(forms))
        case.derive("d", case.pick([f"k > {int(high)}", "k % 3", "k // 2", "pt.log1p(k)"]))
    elif kind == 3:
        _covariate(case)
        case.count("z", f"Bernoulli({case.between(0.01, 0.9)})", 0, 1)
        a = _coefficient(case, "a", REAL)
        truths = _truths(a) | {"z": rng.integers(2)}
        observe(case, WITH_SCALE + PLAIN, f"z * {a.standard} * x", truths)
        case.derive("d", f"z * {a.standard}")
    elif kind == 4:
        case.data["levels"] = rng.normal(0, 1.5, 4).round(2)
        case.count("k", "Categorical([0.1, 0.2, 0.3, 0.4])", 0, 3)
        b = case.unknown("b", POSITIVE, case.unit())
        case.rows = max(n, 2)
        observe(case, WITH_SCALE[:6], "pt.take(levels, k)", _truths(b) | {"k": 2}, b.standard)
    else:
        case.rows = n = min(n, 5)
        case.add("z", f"Bernoulli({case.between(0.1, 0.9)}, shape={n})")
        case.axes |= {("z", i): Discrete(np.arange(2)) for i in range(n)}
        a = _coefficient(case, "a", REAL)
        truths = _truths(a) | {"z": rng.integers(2, size=n)}
        observe(case, WITH_SCALE + PLAIN, f"pt.switch(z, {a.standard}, -1.0)", truths)
        case.derive("d", "z.sum()")


def gaps(case: Case) -> None:
    """A missing outcome is one more axis, so nothing is assumed about what it integrates to."""
    case.rows = n = int(case.between(4, 30))
    _covariate(case)
    kind, missing = case.rng.integers(4), 1
    if kind == 0:
        # The missing row's probability passes one inside the prior's support.
        b = case.unknown("b", PROBABILITY)
        case.data["x"] = np.append(case.between(0.5, 3), case.rng.uniform(0, 0.8, n - 1).round(2))
        data = case.rng.binomial(1, (0.1 + b.truth * case.data["x"]).clip(0, 1))
        case.add("y", "Bernoulli(0.1 + b * x, observed=data)")
        axis = Discrete(np.arange(2))
    elif kind == 1:
        a = _coefficient(case, "a", REAL)
        data, missing = observe(case, BINARY, f"{a.standard} + x", _truths(a)), case.pick([1, 2])
        axis = Discrete(np.arange(13 if "Binomial" in case.lines[-1] else 2))
    elif kind == 2:
        a = _coefficient(case, "a", BOUNDED)
        data = observe(case, PLAIN[3:4], f"{a.standard} / 2 + x / 2", _truths(a))
        axis = Discrete(np.arange(200), is_cut=True)
    else:
        a = _coefficient(case, "a", REAL)
        data = observe(case, WITH_SCALE[:4], f"{a.standard} + x", _truths(a))
        axis = continuous(-np.inf, np.inf, data[0], data.std())
    case.data["data"] = np.where(np.arange(n) < missing, np.nan, data)
    case.axes |= {("y_unobserved", i): axis for i in range(missing)}


def tails(case: Case) -> None:
    """Little data and heavy tails, flat priors, or a pole: some moments do not exist."""
    n, kind = case.size(6), case.rng.integers(4)
    unit = case.unit()
    if kind == 0:
        b = case.unknown("b", POSITIVE, unit)
        case.data["data"] = case.rng.normal(0, b.value, n)
        case.add("y", case.pick(["Normal", "Cauchy", "Laplace"]) + "(0.0, b, observed=data)")
        case.derive("d", case.pick(["{}**2", "1 / {}", "pt.log({})"]).format(b.standard))
    elif kind == 1:
        case.has_evidence = False
        b = case.unknown("b", [("HalfFlat()", stats.expon())], unit)
        case.data["data"] = case.rng.normal(0, b.value, n + 1)
        case.add("y", case.pick(["Normal", "Logistic"]) + "(0.0, b, observed=data)")
    elif kind == 2:
        case.has_evidence = False
        a = case.unknown("a", [("Flat()", stats.norm())], unit)
        case.data["data"] = a.value + unit * case.rng.standard_t(3, min(n, 3))
        nu = case.pick([1.0, 2.0, 3.0])
        case.add("y", f"StudentT(nu={nu}, mu=a, sigma={unit!r}, observed=data)")
    else:
        a = case.unknown("a", LIGHT_REAL, unit)
        observe(case, WITH_SCALE[:4], a.standard, _truths(a), "2.0")
        case.add("d", f"Deterministic(1 / ({a.standard} - {a.truth:.3f}))")
        case.poles.append(("d", 0))

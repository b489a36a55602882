"""A model as source text, built a line at a time, with the priors that its unknowns may have."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

from .axes import Axis, Discrete, continuous
from .density import Density
from .quadrature import Quantity, integrate
from .truth import NO_MOMENT, Key, Marginal, Truth

# Each prior is PyMC's text, with the location m and the unit s, and SciPy's law of (x − m) / s.
LIGHT_REAL = [
    ("Normal({m}, {s})", stats.norm()),
    ("Normal({m}, 3 * {s})", stats.norm(0, 3)),
    ("Normal({m}, tau=0.25 / {s}**2)", stats.norm(0, 2)),
    ("SkewNormal(mu={m}, sigma={s}, alpha=2.0)", stats.skewnorm(2)),
]
BOUNDED = [
    ("Uniform({m} - 3 * {s}, {m} + 3 * {s})", stats.uniform(-3, 6)),
    ("Uniform({m} + 0.5 * {s}, {m} + 2 * {s})", stats.uniform(0.5, 1.5)),
    ("TruncatedNormal({m}, {s}, lower={m} - {s}, upper={m} + 2 * {s})", stats.truncnorm(-1, 2)),
]
KINKED = [
    ("Laplace({m}, {s})", stats.laplace()),
    ("Triangular(lower={m} - 2 * {s}, c={m}, upper={m} + 2 * {s})", stats.triang(0.5, -2, 4)),
]
HEAVY_REAL = [
    ("Cauchy({m}, {s})", stats.cauchy()),
    ("StudentT(nu=2.0, mu={m}, sigma={s})", stats.t(2)),
    ("StudentT(nu=3.0, mu={m}, sigma={s})", stats.t(3)),
    ("StudentT(nu=7.0, mu={m}, sigma={s})", stats.t(7)),
    ("Logistic({m}, {s})", stats.logistic()),
    ("Gumbel({m}, {s})", stats.gumbel_r()),
]
LIGHT_POSITIVE = [
    ("HalfNormal({s})", stats.halfnorm()),
    ("HalfNormal(5 * {s})", stats.halfnorm(0, 5)),
    ("Exponential(1 / {s})", stats.expon()),
    ("Gamma(2.0, 2 / {s})", stats.gamma(2, 0, 0.5)),
    ("Gamma(0.6, 0.5 / {s})", stats.gamma(0.6, 0, 2)),
    ("Weibull(1.5, {s})", stats.weibull_min(1.5)),
]
HEAVY_POSITIVE = [
    ("HalfCauchy({s})", stats.halfcauchy()),
    ("LogNormal(np.log({s}), 0.8)", stats.lognorm(0.8)),
    ("InverseGamma(3.0, 2 * {s})", stats.invgamma(3, 0, 2)),
    ("InverseGamma(1.0, {s})", stats.invgamma(1)),
]
PROBABILITY = [
    ("Beta(1.0, 1.0)", stats.uniform()),
    ("Beta(0.5, 0.5)", stats.beta(0.5, 0.5)),
    ("Beta(2.0, 5.0)", stats.beta(2, 5)),
    ("Uniform(0, 1)", stats.uniform()),
    ("Kumaraswamy(2.0, 1.0)", stats.beta(2, 1)),
]
REAL = LIGHT_REAL + BOUNDED + HEAVY_REAL
POSITIVE = LIGHT_POSITIVE + HEAVY_POSITIVE


@dataclass(frozen=True)
class Unknown:
    """``standard`` is the text of (x − location) / unit, and ``truth`` is its simulated value."""

    name: str
    standard: str
    truth: float
    law: object
    location: float
    unit: float

    def log_prior(self, x: np.ndarray) -> np.ndarray:
        return self.law.logpdf((x - self.location) / self.unit) - np.log(self.unit)

    @property
    def value(self) -> float:
        return self.location + self.unit * self.truth


class Case:
    """One model. ``oracle`` is by default PyMC's density on a grid over ``axes``."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.family, self.rows = rng, "", 0
        self.lines: list[str] = []
        self.data: dict[str, np.ndarray] = {}
        self.axes: dict[Key, Axis] = {}
        self.derived: list[Key] = []
        #: Deterministics with a pole in the posterior's bulk, which therefore have no moments.
        self.poles: list[Key] = []
        self.has_evidence = True
        self.oracle: Callable[[pm.Model], Truth] = self._on_grid

    def pick[T](self, options: Sequence[T]) -> T:
        return options[self.rng.integers(len(options))]

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def between(self, low: float, high: float) -> float:
        """Log-uniform, to three digits."""
        return float(f"{np.exp(self.rng.uniform(np.log(low), np.log(high))):.3g}")

    def unit(self) -> float:
        if self.chance(0.6):
            return 1.0
        return self.between(1e-30, 1e30) if self.chance(0.6) else self.between(1e-3, 1e3)

    def location(self, unit: float) -> float:
        return 0.0 if self.chance(0.75) else unit * self.pick([-1, 1]) * self.between(1, 1e5)

    def size(self, usual: int, large: float = 0.0) -> int:
        """A sample size up to ``usual`` or, with the probability ``large``, up to 100,000."""
        is_large = self.chance(large)
        self.rows = int(min(self.between(usual, 2e5), 1e5) if is_large else self.between(1, usual))
        return self.rows

    def add(self, name: str, call: str) -> None:
        """A named variable, from text such as ``Normal(0, 1)``."""
        kind, arguments = call.split("(", 1)
        self.lines.append(f'{name} = pm.{kind}("{name}"{", " * (arguments != ")")}{arguments}')

    def derive(self, name: str, expression: str) -> None:
        self.add(name, f"Deterministic({expression})")
        self.derived.append((name, 0))

    def unknown(
        self,
        name: str,
        priors: Sequence[tuple[str, object]],
        unit: float = 1.0,
        location: float = 0.0,
        marks: Iterable[float] = (),
    ) -> Unknown:
        """A scalar with one of the priors, and its axis. ``marks`` are in standard units."""
        text, law = self.pick(priors)
        self.add(name, text.format(m=repr(location), s=repr(unit)))
        standard = name if location == 0 else f"({name} - {location!r})"
        standard = standard if unit == 1 else f"({standard} / {unit!r})"
        truth = float(law.ppf(self.rng.uniform(0.12, 0.88)))
        unknown = Unknown(name, standard, truth, law, location, unit)
        self.mark(unknown, marks)
        return unknown

    def mark(self, unknown: Unknown, marks: Iterable[float]) -> None:
        location, unit = unknown.location, unknown.unit
        lower, upper = (location + unit * end for end in unknown.law.support())
        width = max(self.rows, 1) ** -0.5
        width = width * unit if np.isinf(lower) else max(width, 0.3)
        marks = [location + unit * mark for mark in marks]
        self.axes[unknown.name, 0] = continuous(lower, upper, unknown.value, width, marks)

    def count(self, name: str, call: str, first: int, last: int, is_cut: bool = False) -> None:
        self.add(name, call)
        self.axes[name, 0] = Discrete(np.arange(first, last + 1), is_cut)

    def build(self) -> pm.Model:
        with pm.Model() as model:
            exec("\n".join(self.lines), {"np": np, "pm": pm, "pt": pt, **self.data})
        return model

    def source(self) -> str:
        with np.printoptions(floatmode="unique", threshold=200, linewidth=100):
            data = [f"{name} = np.{value!r}" for name, value in self.data.items()]
        text = "\n".join([*data, "with pm.Model() as model:", *(f"    {x}" for x in self.lines)])
        return text.replace(" nan", " np.nan").replace("[nan", "[np.nan")

    def _on_grid(self, model: pm.Model) -> Truth:
        keys = [*self.axes, *self.derived]
        density = Density(model, list(self.axes), keys)
        truth = integrate(list(self.axes.values()), density, [Quantity(key) for key in keys])
        poles = dict.fromkeys(self.poles, Marginal(NO_MOMENT, NO_MOMENT))
        return replace(truth, marginals=truth.marginals | poles)

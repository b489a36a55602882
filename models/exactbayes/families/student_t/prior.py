"""Student's t as a scale mixture of Normals: a mean and a precision that outliers cannot drag."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import stats

from ..._arguments import finite, positive, whole
from ..._data import Table, read_table
from ..._moments import column_means
from ..._types import Data, Floats, Seed, Unknowns
from ..._value import Value
from ..gamma import Gamma, draw_gamma, positive_or_gamma
from ..gamma_precision import GammaPrecision
from ..normal_gamma import NormalGamma
from ..normal_mean import NormalMean
from .joint import Base, t_logpdf
from .posterior import StudentTPosterior
from .solution import solve


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StudentT(Value):
    """weight ~ Gamma(df/2, df/2) for each observation, and y ~ Normal(mu, 1/√(precision × weight)).
    So y ~ t(df, mu, sigma = 1/√precision), where sigma is the t's scale and not its sd.

    ``base`` is the prior of mu and the precision: a ``NormalMean``, ``GammaPrecision`` or
    ``NormalGamma``. ``df`` is a number, or a ``Gamma`` if it is unknown.

    >>> import exactbayes as eb
    >>> posterior = eb.StudentT(df=4, base=eb.NormalGamma.flat()).update(eb.datasets.newcomb())
    >>> posterior.summary().loc["mu"].round(1).to_dict()
    {'mean': 27.5, 'sd': 0.7, 'lower': 26.2, 'upper': 28.8}
    >>> posterior.expected_weights().nsmallest(3).round(2).tolist()
    [0.02, 0.11, 0.44]
    """

    df: float | Gamma
    base: Base

    def __post_init__(self) -> None:
        self._set(df=positive_or_gamma("df", self.df))
        if not isinstance(self.base, NormalMean | GammaPrecision | NormalGamma):
            raise TypeError(
                f"base must be a NormalMean, GammaPrecision or NormalGamma, got {self.base!r}."
            )
        if not self.base._proper and self.base != NormalGamma.flat():
            raise ValueError(f"base must be proper or NormalGamma.flat(), got {self.base!r}.")
        if not self.base._proper and isinstance(self.df, Gamma):
            raise ValueError(
                "With a flat base and an unknown df, a single tie makes the posterior improper. "
                "Fix df, or use a proper base, as StudentT.for_data(y) does."
            )

    @classmethod
    def for_data(cls, y: Data, **overrides: Any) -> Self:
        """df ~ Gamma(2, 0.1), and a weak base around the data's median and robust spread.

        Other keywords go to the base. ``noise_sd`` or ``known_mean`` chooses its kind.
        """
        df = overrides.pop("df", Gamma(shape=2, rate=0.1))
        if "base" in overrides:
            return cls(df=df, **overrides)
        table = read_table(y, width=1)
        column_means(table, "Pass base.")
        median = float(np.median(table.values))
        if "noise_sd" in overrides:
            return cls(df=df, base=NormalMean.for_data(y, **{"mean": median} | overrides))

        centre = finite("known_mean", overrides.get("known_mean", median))
        spread = np.median(np.abs(table.values - centre)) / stats.norm.ppf(0.75)
        # When most values are tied there is no robust spread, and the base takes the sd.
        if spread > 8 * np.spacing(abs(centre)):
            overrides.setdefault("rate", positive("shape", overrides.get("shape", 1)) * spread**2)
        if "known_mean" in overrides:
            return cls(df=df, base=GammaPrecision.for_data(y, **overrides))
        return cls(df=df, base=NormalGamma.for_data(y, **{"mean": median} | overrides))

    def update(self, y: Data) -> "StudentTPosterior | Self":
        """The exact posterior, by adaptive quadrature. With no data, the prior itself."""
        table = self._read(y)[0]
        return StudentTPosterior(self, table) if len(table) else self

    def log_evidence(self, y: Data) -> float:
        """log p(y), with the unknowns integrated out."""
        self.base._require_proper("evidence")
        values = self._read(y)[1][:, 0]
        return solve(self.base, self.df, values).grid.log_integral if len(values) else 0.0

    def simulate(self, n: int, random_seed: Seed = None) -> tuple[Unknowns, Floats]:
        """``(parameters, y)`` from the joint distribution, with ``n`` observations."""
        n, rng = whole("n", n, minimum=0), np.random.default_rng(random_seed)
        unknowns = self.base.simulate(0, rng)[0]
        if isinstance(self.df, Gamma):
            unknowns["df"] = draw_gamma(self.df.shape, self.df.rate, (), rng)
        mu, precision, df = self._parameters(unknowns)
        unknowns["weight"] = draw_gamma(df / 2, df / 2, (n,), rng)
        return unknowns, mu + rng.standard_normal(n) / np.sqrt(precision * unknowns["weight"])

    def _read(self, y: Data) -> tuple[Table, Floats]:
        return self.base._read(y)

    def _parameters(self, unknowns: Unknowns) -> tuple[Any, Any, Any]:
        """mu, the precision and df, each from ``unknowns`` unless the prior knows it."""
        base = self.base
        return (
            base.known_mean if isinstance(base, GammaPrecision) else unknowns["mu"],
            base.noise_sd**-2 if isinstance(base, NormalMean) else unknowns["precision"],
            unknowns["df"] if isinstance(self.df, Gamma) else self.df,
        )

    def _log_likelihood(self, unknowns: Unknowns, rows: Floats) -> Floats:
        """log p(row | unknowns), with the weights summed out."""
        mu, precision, df = self._parameters(unknowns)
        return t_logpdf(rows[..., 0] - mu, np.log(precision), df)

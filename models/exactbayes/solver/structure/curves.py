"""The shape of each function of one number: where it rises, and which way it bends."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Curve:
    #: +1 if the function is convex, −1 if it is concave. Where ``inflection`` is given, this holds
    #: above zero, and the opposite below.
    bend: int
    #: +1 if it rises everywhere, −1 if it falls, and 0 if it turns at ``lowest``.
    direction: int = 1
    domain: tuple[float, float] = (-np.inf, np.inf)
    lowest: float = 0.0
    #: For a function whose bend changes at zero, a bound on the size of its second derivative.
    inflection: float | None = None
    #: Whether it has values outside ``domain`` too, of which nothing is known here.
    goes_on: bool = False


_NOT_NEGATIVE = (0.0, np.inf)
CURVES = {
    **dict.fromkeys(["exp", "exp2", "expm1", "softplus"], Curve(1)),
    **dict.fromkeys(["sqr", "abs", "cosh", "i0"], Curve(1, 0)),
    **dict.fromkeys(["log", "log2", "log10", "sqrt"], Curve(-1, domain=_NOT_NEGATIVE)),
    "log1p": Curve(-1, domain=(-1, np.inf)),
    "log1mexp": Curve(-1, -1, domain=(-np.inf, 0)),
    "logndtr": Curve(-1),
    "erfcx": Curve(1, -1),
    "gammaln": Curve(1, 0, _NOT_NEGATIVE, lowest=1.4616321449683622, goes_on=True),
    "psi": Curve(-1, domain=_NOT_NEGATIVE, goes_on=True),
    "i0e": Curve(1, -1, _NOT_NEGATIVE, goes_on=True),
    "sigmoid": Curve(-1, inflection=0.1),
    "ndtr": Curve(-1, inflection=0.25),
    "tanh": Curve(-1, inflection=0.77),
    "erf": Curve(-1, inflection=0.97),
    "arctan": Curve(-1, inflection=0.65),
    "arcsinh": Curve(-1, inflection=0.39),
    "sinh": Curve(1, inflection=np.inf),
    "arcsin": Curve(1, domain=(-1, 1), inflection=np.inf),
    "arctanh": Curve(1, domain=(-1, 1), inflection=np.inf),
}

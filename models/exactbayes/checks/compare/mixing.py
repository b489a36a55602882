"""Whether chains have mixed well enough to be judged, or to judge by."""

from collections.abc import Mapping

import numpy as np

from ..._core.convergence import (
    MAX_R_HAT,
    MIN_ESS,
    Mixing,
    effective_draws,
    ess_of_mean,
    hardly_varies,
    r_hat,
)
from ..._core.types import Floats

MIN_DRAWS_A_CHAIN = 50


def diagnose(draws: Floats) -> Mixing | None:
    """None for draws that hardly vary, or vary only by rounding, or are too few to tell."""
    is_rounding = np.ptp(draws) <= 1e-13 * np.abs(draws).max()
    if draws.shape[1] < MIN_DRAWS_A_CHAIN or is_rounding or hardly_varies(draws):
        return None
    return Mixing(effective_draws(draws, tails=True), r_hat(draws))


def diagnose_rare(draws: Floats) -> Mixing | None:
    """Of draws that hardly vary, all that can be told is whether their rare values come in runs."""
    ess = ess_of_mean(draws, np.nan)
    return None if np.isnan(ess) else Mixing(ess, np.nan)


def too_few(chains: int, draws: int) -> list[str]:
    if draws >= MIN_DRAWS_A_CHAIN and chains * draws >= MIN_ESS:
        return []
    return [
        f"Too few draws: at least {MIN_DRAWS_A_CHAIN} a chain and {MIN_ESS} in all are needed."
        + " Are the axes in the order (chain, draw)?" * (chains > draws)
    ]


def unconverged(mixings: Mapping[str, Mixing | None]) -> list[str]:
    """A sentence for each quantity that has not converged, the slowest first."""
    unmixed = [(name, m) for name, m in mixings.items() if m and not m.converged]
    sentences = []
    for name, mixing in sorted(unmixed, key=lambda item: item[1].ess):
        faults = [
            *[f"R-hat {mixing.r_hat:.4f}, above {MAX_R_HAT}"] * (mixing.r_hat > MAX_R_HAT),
            *[f"{np.floor(mixing.ess):.0f} effective draws, below {MIN_ESS}"]
            * (mixing.ess < MIN_ESS),
        ]
        sentences.append(f"{name} has {', and '.join(faults)}.")
    return sentences


def unmixed(stuck: list[str], mixings: Mapping[str, Mixing | None]) -> list[str]:
    """All that is wrong with the mixing, the gravest first. ``stuck`` are names of quantities."""
    still = [f"{name} hardly moves, though it should: the chains are stuck." for name in stuck]
    slow = unconverged(mixings)
    advice = "The chains have not converged: run them for longer, or reparameterise."
    return [*still[:1], *[advice] * bool(slow), *still[1:], *slow]

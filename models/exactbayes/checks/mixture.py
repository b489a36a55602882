"""What ``check`` compares for a mixture: quantities that do not depend on the labels' names."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from .._types import Floats, Ints
from ..mixture.exact import MOST_ROWS, ExactMixture
from ..mixture.fit import MixtureFit
from ..mixture.labels import draw_labels
from .draws import require_finite
from .quantity import Comparison, Mean, Quantity, Variables

#: In more columns a density's draws are too skewed for their average to be judged.
_MOST_COLUMNS_FOR_DENSITY = 2


def mixture_quantities(draws: Any, exact: Any, variables: Variables) -> Comparison:
    if not isinstance(exact, ExactMixture):
        raise TypeError(
            f"exact must be an exact posterior, prior.update(y), of up to {MOST_ROWS} rows; a fit "
            "has Monte Carlo error of its own. With more rows, use calibrate."
        )
    needed, notes = ["w", *exact.prior.base._unknowns], []
    quantities: list[Quantity] = []
    for name in variables.keys() & {*needed, *exact.marginals(), "entropy", "labels"}:
        require_finite(name, variables[name])
    labels = variables.get("labels")
    if isinstance(draws, MixtureFit):
        _require_same_rows(draws, exact)
        labels = draws.label_draws()
        if draws.prior != exact.prior:
            notes.append(f"The fit has another prior: {draws.prior!r}.")
    elif all(name in variables for name in needed):
        labels, quantities = _from_components({name: variables[name] for name in needed}, exact)
        if (used := np.mean(labels.max(axis=-1) == variables["w"].shape[-1] - 1)) > 0.01:
            notes.append(
                f"{used:.0%} of the draws use the last stick, so the truncation may be why."
            )

    if labels is not None:
        variables = _summaries(labels, len(exact._rows)) | variables
        quantities += _pairs(labels, exact)
    targets = exact.marginals() | {
        "entropy": Mean(exact._mean_entropy(), 0, np.log(len(exact._rows)))
    }
    shared = [
        Quantity(name, variables[name], targets[name]) for name in targets if name in variables
    ]
    if not shared:
        raise ValueError(
            f"There is nothing to compare: the draws hold {list(variables)}, and a mixture needs "
            f"{needed}, or labels, or some of {list(targets)}."
        )
    return Comparison([*shared, *quantities], tuple(notes))


def _require_same_rows(fit: MixtureFit, exact: ExactMixture) -> None:
    if fit._rows.shape != exact._rows.shape:
        raise ValueError(
            f"The fit has data of shape {fit._table.values.shape}, and the exact posterior "
            f"{exact._table.values.shape}. Give both the same data."
        )


def _from_components(variables: Variables, exact: ExactMixture) -> tuple[Ints, list[Quantity]]:
    """Labels drawn given the components, and what the components say for themselves."""
    base, rows, weights = exact.prior.base, exact._rows, variables.pop("w")
    if weights.ndim != 3 or any(draws.shape[:3] != weights.shape for draws in variables.values()):
        shapes = {name: draws.shape for name, draws in variables.items()} | {"w": weights.shape}
        raise ValueError(f"Each needs the shape (chain, draw, component, ...), got {shapes}.")
    with np.errstate(divide="ignore"):
        log_weights = np.log(np.maximum(weights, 0))
    rng, labels = np.random.default_rng(0), np.empty((*weights.shape[:2], len(rows)), dtype=int)
    for at in np.ndindex(weights.shape[:2]):
        atoms = {name: draws[at] for name, draws in variables.items()}
        labels[at] = draw_labels(base, rows, log_weights[at], atoms, rng)

    quantities = [Quantity("sum of w", weights.sum(axis=-1), 1.0, minor=True)]
    if base._width <= _MOST_COLUMNS_FOR_DENSITY:
        ranked = np.argsort(rows[:, 0])
        chosen = np.unique(ranked[[len(rows) // 6, len(rows) // 2, 5 * len(rows) // 6]])
        for row, log_exact in zip(chosen, exact._components.log_density(rows[chosen]), strict=True):
            logs = special.logsumexp(
                base._log_likelihood(variables, rows[row]) + log_weights, axis=-1
            )
            place = ", ".join(f"{value:.6g}" for value in rows[row, : base._width])
            quantities.append(
                Quantity(f"density at {place}", np.exp(logs), Mean(np.exp(log_exact), 0))
            )
    return labels, quantities


def _summaries(labels: Ints, n: int) -> dict[str, Floats]:
    if labels.shape[2:] != (n,):
        raise ValueError(f"labels has shape {labels.shape}, but (chain, draw, {n}) is needed.")
    mates = np.sum(labels[..., None] == labels[..., None, :], axis=-1)
    return {
        "n_clusters": np.rint(np.sum(1 / mates, axis=-1)).astype(int),
        "entropy": np.mean(np.log(n / mates), axis=-1).round(12),
    }


def _pairs(labels: Ints, exact: ExactMixture) -> list[Quantity]:
    chances, names = exact.similarity(), exact._table.index
    return [
        Quantity(
            f"rows {names[i]} and {names[j]} together",
            labels[..., i] == labels[..., j],
            Mean(chances[i, j], statistic="chance"),
            minor=True,
        )
        for i, j in combinations(range(len(chances)), 2)
    ]

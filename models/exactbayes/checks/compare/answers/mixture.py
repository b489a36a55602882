"""What ``check`` compares for a mixture: quantities that do not depend on the labels' names."""

from collections.abc import Collection
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from ...._core.types import Floats, Ints
from ...._numerics.special import log_or_minus_inf
from ....families.contract import family_of
from ....mixture.answers.labels import draw_labels
from ....mixture.exact.posterior import MOST_ROWS, ExactMixture, log_predictive, mean_entropy
from ....mixture.fit import MixtureFit
from ....mixture.hierarchical.groups import groups_of
from ....mixture.posterior import MixturePosterior, observations_of
from ..draws import read_variables
from ..quantity import Comparison, DrawnVariables, Mean, Quantity
from .closed_form import ClosedForm

#: In more columns a density's draws are too skewed for their average to be judged.
_MOST_COLUMNS_FOR_DENSITY = 2
#: What the labels imply.
_SUMMARIES = ("n_clusters", "entropy")


class MixtureAnswer(ClosedForm[MixturePosterior]):
    """``draws`` are kept in case they are a fit, which has labels that its ``idata`` lacks."""

    def __init__(self, exact: MixturePosterior, draws: Any) -> None:
        if draws is not None and not isinstance(exact, ExactMixture):
            raise TypeError(
                f"exact must be an exact posterior, prior.update(y), of up to {MOST_ROWS} rows. "
                "With more rows use calibrate, or pass a long fit's .idata as reference draws."
            )
        super().__init__(exact)
        self._fit = draws if isinstance(draws, MixtureFit) else None
        self._components = ["w", *family_of(exact.prior.base).unknowns]
        if draws is not None:
            self.names.append("entropy")

    def recognised(self) -> list[str]:
        return [*self.names, "w", "labels"]

    def available(self, found: Collection[str]) -> list[str]:
        has_labels = self._fit or "labels" in found or all(n in found for n in self._components)
        return super().available([*found, *(_SUMMARIES if has_labels else ())])

    def left_out(self, chosen: list[str]) -> list[str]:
        """The entropy is a summary, and no unknown of the model."""
        return [name for name in super().left_out(chosen) if name != "entropy"]

    def compare(self, found: dict[str, Any], chosen: list[str]) -> Comparison:
        exact, n = self.exact, len(observations_of(self.exact))
        assert isinstance(exact, ExactMixture)
        used = found.keys() & {*self._components, *self.names, "labels"}
        variables = read_variables({name: found[name] for name in used})
        labels, notes = variables.get("labels"), []
        quantities: list[Quantity] = []
        if self._fit is not None:
            _require_same_rows(self._fit, exact)
            labels = self._fit.label_draws()
            if self._fit.prior != exact.prior:
                notes.append(f"The fit has another prior: {self._fit.prior!r}.")
            if _group_mates(self._fit) != _group_mates(exact):
                notes.append("The fit has its rows in other groups.")
        elif all(name in variables for name in self._components):
            components = {name: variables[name] for name in self._components}
            labels, quantities = _from_components(components, exact)
            if (last := np.mean(labels.max(axis=-1) == variables["w"].shape[-1] - 1)) > 0.01:
                notes.append(
                    f"{last:.0%} of the draws use the last stick, so the truncation may explain "
                    "any difference."
                )
        if labels is not None:
            variables = _summaries(labels, n) | variables
            quantities += _pairs(labels, exact)

        targets = self.marginals | {"entropy": Mean(mean_entropy(exact), 0, np.log(n))}
        shared = [Quantity(name, variables[name], targets[name]) for name in chosen]
        is_whole = set(chosen) == set(self.available(found))
        return Comparison([*shared, *(quantities if is_whole else ())], tuple(notes))


def _require_same_rows(fit: MixtureFit, exact: ExactMixture) -> None:
    of_fit, of_exact = observations_of(fit), observations_of(exact)
    if of_fit.packed().shape != of_exact.packed().shape:
        raise ValueError(
            f"The fit has data of shape {of_fit.y.shape}, and the exact posterior "
            f"{of_exact.y.shape}. Give both the same data."
        )


def _group_mates(posterior: MixturePosterior) -> list[int] | None:
    """For each row, the first of its group."""
    groups = groups_of(posterior)
    return None if groups is None else [groups.rows_of(code)[0] for code in groups.codes]


def _from_components(variables: DrawnVariables, exact: ExactMixture) -> tuple[Ints, list[Quantity]]:
    """Labels drawn given the components, and what the components say for themselves."""
    family, data, weights = family_of(exact.prior.base), observations_of(exact), variables.pop("w")
    if weights.ndim != 3 or any(draws.shape[:3] != weights.shape for draws in variables.values()):
        shapes = {name: draws.shape for name, draws in variables.items()} | {"w": weights.shape}
        raise ValueError(f"Each needs the shape (chain, draw, component, ...), got {shapes}.")
    log_weights = log_or_minus_inf(weights)
    rng, labels = np.random.default_rng(0), np.empty((*weights.shape[:2], len(data)), dtype=int)
    for at in np.ndindex(weights.shape[:2]):
        atoms = {name: draws[at] for name, draws in variables.items()}
        labels[at] = draw_labels(family, data, log_weights[at], atoms, rng)

    quantities = [Quantity("sum of w", weights.sum(axis=-1), 1.0, minor=True)]
    if family.width <= _MOST_COLUMNS_FOR_DENSITY:
        ranked = np.argsort(data.y[:, 0])
        chosen = np.unique(ranked[[len(data) // 6, len(data) // 2, 5 * len(data) // 6]])
        for row, log_exact in zip(chosen, log_predictive(exact, data[chosen]), strict=True):
            logs = special.logsumexp(
                family.log_likelihood(variables, data[row]) + log_weights, axis=-1
            )
            place = ", ".join(f"{value:.6g}" for value in data.y[row])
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
    chances, names = exact.similarity(), observations_of(exact).index
    return [
        Quantity(
            f"rows {names[i]} and {names[j]} together",
            labels[..., i] == labels[..., j],
            Mean(chances[i, j], statistic="chance"),
            minor=True,
        )
        for i, j in combinations(range(len(chances)), 2)
    ]

"""The first step of a check: the user's draws, matched to the variables that they should be of."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .draws import count_divergences, notes_on, posterior_of
from .layout import elements_by_whole, in_chains
from .matching import (
    Coverage,
    coverage_of,
    elements_hint,
    is_samplers_own,
    listed,
    renamed,
    require_among,
    submodel,
)
from .variables import Expected

_ONE_RUN = (
    "The chains cannot be told apart, so the draws are taken as one. Give a table a column named "
    "chain, or ask NumPyro for get_samples(group_by_chain=True)."
)


@dataclass(frozen=True)
class MatchedDraws:
    #: By the expected names, and each with an axis of chains. ``Expected.read`` makes them arrays.
    found: dict[str, Any]
    #: The variables to compare.
    chosen: list[str]
    coverage: Coverage
    divergences: int
    #: What the report should say of how the draws were read.
    notes: tuple[str, ...]
    #: Why even right draws may not pass. If there is such a reason, they must not fail.
    doubt: str | None

    def remarks(self, chains: int) -> list[str]:
        """All that a report says of the run itself."""
        count = self.divergences
        diverged = f"The sampler reported {count} divergence{'s' * (count > 1)}."
        alone = (
            "One chain can only be compared with itself. Run several, to help reveal a missed mode."
        )
        return [*self.notes, *[diverged] * bool(count), *[alone] * (chains == 1)]


def match(
    draws: Any,
    expected: Expected,
    name: str | None = None,
    names: Mapping[str, str] | None = None,
    var_names: list[str] | None = None,
) -> MatchedDraws:
    """``name``, ``names`` and ``var_names`` are those of ``check``."""
    everything = posterior_of(draws)
    given = list(names) if isinstance(names, Mapping) else []
    held = submodel(everything, [*expected.recognised(), *given], name)
    found = renamed(held, names)
    require_among("names", (names or {}).values(), "the answer", expected.names)
    require_among("var_names", var_names or (), "the answer", expected.names)
    wanted = var_names or expected.by_default()
    flat = expected.without_chains(found, wanted)
    found = in_chains(found, flat)
    if expected.model is not None:
        from .bambi import completed, doubt_about_backend, implied_by  # they load PyMC

        found = completed(found, expected, draws)
        wanted = list(dict.fromkeys([*wanted, *implied_by(wanted, expected.model)]))

    available = expected.available(found)
    require_among("var_names", var_names or (), "the draws", available)
    chosen = [each for each in wanted if each in available]
    undefined = [] if var_names else _undefined(found, chosen, expected)
    chosen = [each for each in chosen if each not in undefined]
    if not chosen:
        raise ValueError(
            f"There is nothing to compare: the draws hold {list(everything)}, and the exact answer "
            f"{expected.names}" + f" under name={name!r}" * bool(name) + ". To match them, pass "
            "names={the draws' name: the answer's}."
            + "".join(f" {hint}" for each in expected.names if (hint := elements_hint(each, found)))
        )

    lacking = {each: expected.shape(each) for each in expected.left_out(chosen)}
    unused = _unused(held, {*expected.names, *given})
    spare = {each: found[each] for each in unused if each in found}
    return MatchedDraws(
        found,
        chosen,
        coverage_of(lacking, spare, expected.unjudged(spare), on_purpose=bool(var_names)),
        count_divergences(draws),
        (
            *[_ONE_RUN] * any(each in flat for each in chosen),
            *notes_on(draws),
            *[f"Not always finite, so not compared: {listed(undefined)}."] * bool(undefined),
        ),
        None if expected.model is None else doubt_about_backend(expected.model, draws, [*lacking]),
    )


def _undefined(found: Mapping[str, Any], chosen: list[str], expected: Expected) -> list[str]:
    """The Deterministics that are sometimes NaN or infinite, as a logarithm may rightly be."""
    derived = [] if expected.model is None else [d.name for d in expected.model.deterministics]
    return [
        n for n in chosen if n in derived and not np.isfinite(np.asarray(found[n], float)).all()
    ]


def _unused(held: Mapping[str, Any], used: set[str]) -> list[str]:
    """An array that came element by element is there twice, and counts once."""
    for whole, elements in elements_by_whole(held).items():
        if whole in held:
            used = used | ({whole} if elements.keys() & used else elements.keys())
    return [name for name in held if name not in used and not is_samplers_own(name)]

"""Do these draws come from that posterior?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..._core.arguments import probability
from .answers.forms import answer_for
from .bambi import dropped_offsets, overwritten_intercepts, why_set_aside
from .draws import count_divergences, posterior_of
from .matching import (
    Coverage,
    coverage_of,
    elements_hint,
    is_samplers_own,
    read_var_names,
    renamed,
    require_among,
    submodel,
)
from .report import CheckReport
from .verdict import judge


def check(
    draws: Any,
    exact: Any,
    false_alarm: float = 0.01,
    *,
    name: str | None = None,
    names: Mapping[str, str] | None = None,
    var_names: Sequence[str] | None = None,
) -> CheckReport:
    """Compare draws with the right answer: means, spreads, quantiles, tails and dependence.

    Each statistic gets z = (sampled − exact) / its standard error, which counts the Monte Carlo
    error of the draws and any error in the answer.

    Parameters
    ----------
    draws : xarray.DataTree, dict or MixtureFit
        The draws to test, from any sampler. A dict holds ``(chain, draw, ...)`` arrays.
    exact : pymc.Model, posterior, dict or xarray.DataTree
        A ``pm.Model``, which is solved; a posterior from ``solve`` or ``prior.update(y)``; a dict
        of SciPy distributions, joint ones included, and constants; or draws from a long run.
    false_alarm : float
        The largest probability of failing right draws, over all comparisons together.
    name : str, optional
        The prefix of a nested model, where the draws hold several.
    names : dict, optional
        Maps a variable's name in the draws to its name in the answer: ``{"tau": "precision"}``.
    var_names : sequence of str, optional
        The variables to compare, by the answer's names. By default, all: draws that lack an
        unknown do not pass.

    Returns
    -------
    CheckReport
        With ``verdict``, ``findings``, ``table`` and ``assert_passed()``. The verdict is "pass",
        "fail" or "inconclusive": with an R-hat above 1.01, under 400 effective draws, or an unknown
        that could not be compared.

    Examples
    --------
    >>> import exactbayes as eb
    >>> prior = eb.NormalMean(mean=0, sd=2, noise_sd=1)
    >>> exact = prior.update([1.2, 0.4, 2.1])
    >>> eb.check(exact.draw(random_seed=1), exact).verdict
    'pass'
    >>> print(eb.check(prior.update([1.2, 0.4, 1.5]).draw(random_seed=1), exact).findings[0])
    mu: the mean is too low, 0.9... against 1.138 (z = -2...).
    """
    false_alarm, var_names = probability("false_alarm", false_alarm), read_var_names(var_names)
    everything = posterior_of(draws)
    answer = answer_for(exact, draws)

    given = list(names) if isinstance(names, Mapping) else []
    found = renamed(submodel(everything, [*answer.recognised(), *given], name), names)
    require_among("names", (names or {}).values(), "the answer", answer.names)
    require_among("var_names", var_names or (), "the answer", answer.names)
    available = answer.available(found)
    require_among("var_names", var_names or (), "the draws", available)
    chosen = [each for each in var_names or answer.by_default() if each in available]
    if not chosen:
        raise ValueError(
            f"There is nothing to compare: the draws hold {list(everything)}, and the exact answer "
            f"{answer.names}" + f" under name={name!r}" * bool(name) + ". To match them, pass "
            "names={the draws' name: the answer's}."
            + "".join(f" {hint}" for each in answer.names if (hint := elements_hint(each, found)))
        )

    lacking = {each: answer.shape(each) for each in answer.left_out(chosen)}
    spare = {n: v for n, v in found.items() if n not in answer.names and not is_samplers_own(n)}
    known_causes = dropped_offsets(answer, draws, lacking)
    coverage = coverage_of(
        lacking, spare, answer.unjudged(spare), known_causes, on_purpose=bool(var_names)
    )
    divergences = count_divergences(draws)

    comparison = answer.compare(found, chosen)
    report = judge(comparison, coverage, divergences, false_alarm, answer)
    aside = [each for each in overwritten_intercepts(answer, draws) if each in chosen]
    # Where the predictors' own means are 0, Bambi's two intercepts are one, and nothing is off.
    if not aside or (report.table["p_value"] >= false_alarm / len(report.table)).all():
        return report
    doubts = (why_set_aside(aside),)
    if rest := [each for each in chosen if each not in aside]:
        comparison = answer.compare(found, rest)
        coverage = Coverage((*aside, *coverage.left_out), doubts + coverage.doubts)
    else:
        comparison = replace(comparison, doubts=doubts)
    return judge(comparison, coverage, divergences, false_alarm, answer)

"""Do these draws come from that posterior?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..._core.arguments import probability
from .answers.forms import answer_for
from .draws import is_model
from .matching import read_var_names, require_among
from .reading import match
from .report import CheckReport
from .variables import ModelVariables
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
    draws : xarray.DataTree, pandas.DataFrame, dict, variational fit or MixtureFit
        The draws to test, from any sampler. A table has Stan's or JAGS's column names. A dict holds
        ``(chain, draw, ...)`` or ``(draw, ...)`` arrays. A variational fit is that of ``pm.fit``.
    exact : pymc.Model, bambi.Model, posterior, dict or xarray.DataTree
        A model, which is solved; a posterior from ``solve`` or ``prior.update(y)``; a dict of SciPy
        distributions, joint ones included, and constants; or draws from a long run.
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
    if is_model(exact):
        from ...graph.reading.bambi import as_pymc  # it loads PyMC, which no other answer needs

        exact = as_pymc(exact)
        matched = match(draws, ModelVariables(exact), name, names, var_names)
        answer = answer_for(exact, draws)
    else:
        answer = answer_for(exact, draws)
        matched = match(draws, answer, name, names, var_names)

    # A solution lacks a variable that is empty, and a Deterministic that is itself random.
    require_among("var_names", var_names or (), "the answer", answer.names)
    chosen = [each for each in matched.chosen if each in answer.names]
    report = judge(answer.compare(matched.found, chosen), matched, false_alarm, answer)
    if report or matched.doubt is None:
        return report
    table = report.table.assign(off=False)
    return replace(report, verdict="inconclusive", findings=(matched.doubt,), table=table)

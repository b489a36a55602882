"""Do these draws come from that posterior?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from .._core.arguments import one_of, probability
from .._core.refusals import ImproperError, NotSolvableError
from .compare.answers.answer import Answer
from .compare.answers.forms import answer_for
from .compare.draws import is_model
from .compare.matching import read_var_names, require_among
from .compare.reading import MatchedDraws, match
from .compare.report import CheckReport
from .compare.variables import ModelVariables
from .compare.verdict import judge

#: With more unknowns, comparing them with a solution takes longer than sampling them did.
_MOST_SOLVED = 100


def check(
    draws: Any,
    exact: Any,
    false_alarm: float = 0.01,
    *,
    method: Literal["auto", "solution", "identities"] = "auto",
    name: str | None = None,
    names: Mapping[str, str] | None = None,
    var_names: Sequence[str] | None = None,
) -> CheckReport:
    """Say whether draws come from a posterior and, if they do not, what is off and why.

    Against an answer, it compares means, spreads, quantiles, tails and dependence. For a model that
    cannot be solved quickly, it tests identities that need only the log density. Each statistic
    gets z = (sampled − exact) / its standard error, which counts the Monte Carlo error of the
    draws and any error in the answer.

    Parameters
    ----------
    draws : xarray.DataTree, pandas.DataFrame, dict, variational fit or MixtureFit
        The draws to test, from any sampler. A table has Stan's or JAGS's column names. A dict holds
        ``(chain, draw, ...)`` or ``(draw, ...)`` arrays. A variational fit is that of ``pm.fit``.
    exact : pymc.Model, bambi.Model, posterior, dict or xarray.DataTree
        A model; a posterior from ``solve`` or ``prior.update(y)``; a dict of SciPy distributions,
        joint ones included, and constants; or draws from a long run.
    false_alarm : float
        The largest probability of failing right draws, over all comparisons together.
    method : {"auto", "solution", "identities"}
        How to judge by a model. "auto" solves it where that is quick. "solution" raises
        ``NotSolvableError`` if it cannot be solved. The identities cannot see a missed mode.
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
        With ``verdict``, ``method``, ``findings``, ``table`` and ``assert_passed()``. The verdict
        is "pass", "fail" or "inconclusive": with an R-hat above 1.01, under 400 effective draws, or
        an unknown that could not be compared.

    Notes
    -----
    A table's rows and columns may be in any order, and its chains must have one length.

    - Elements are named as ``a[1]``, ``a[1,2]``, ``a.1`` or ``a.1.2``, in a dict too. They count
      from 1, unless one has a 0. Reports count from 0, or use the model's labels.
    - The chain is ``chain__``, ``.chain``, ``chain`` or ``Chain``. Without it, a count that starts
      again marks each new one, or else the draws are one chain.
    - The order is ``iter__``, ``.iteration``, ``iteration``, ``Iteration``, ``iter``, ``draw__``,
      ``.draw`` or ``draw``. Without it, rows follow an index of whole numbers, or stay as they are.
      The chain and the order may also be levels of the index.
    - ``divergent__`` or ``diverging`` is counted. ``deviance``, and any other name that ends in
      ``__``, is ignored.

    In a dict of distributions, one may apply to every element of a variable. The key of a joint
    distribution is a vector's name, or a tuple of scalars' names.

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
    method = one_of("method", method, ["auto", "solution", "identities"])
    if is_model(exact):
        from ..graph.reading.bambi import as_pymc  # it loads PyMC, which no other answer needs

        expected = ModelVariables(as_pymc(exact))
        matched = match(draws, expected, name, names, var_names)
        report = _by_model(draws, expected, matched, false_alarm, method, var_names)
    else:
        answer = answer_for(exact, draws)
        if method == "identities":
            raise ValueError(
                f"The identities need a model, and exact is a {type(exact).__name__}. Pass the "
                "pm.Model itself, or leave out method."
            )
        matched = match(draws, answer, name, names, var_names)
        report = _by_answer(answer, matched, false_alarm, var_names)
    if report or matched.doubt is None:
        return report
    table = report.table.assign(off=False)
    return replace(report, verdict="inconclusive", findings=(matched.doubt,), table=table)


def _by_model(
    draws: Any,
    expected: ModelVariables,
    matched: MatchedDraws,
    false_alarm: float,
    method: str,
    var_names: list[str] | None,
) -> CheckReport:
    from ..solver.solve import solve_lazily, solve_quickly
    from .compare.answers.solution import SolvedModel, other_data
    from .identities.verdict import judge_by_identities, without_tests

    model, solution = expected.model, None
    try:
        # The identities need every unknown, so without one a solution is worth the wait.
        if method == "solution" or (method == "auto" and expected.left_out(list(matched.found))):
            solution = solve_lazily(model, random_seed=0)
        elif method == "auto" and sum(map(expected.size, expected.free)) <= _MOST_SOLVED:
            solution = solve_quickly(model)
    except NotSolvableError as refused:
        if method == "solution":
            raise
        if isinstance(refused, ImproperError):
            return without_tests(str(refused), method="solution")
    causes = other_data(draws, model)
    if solution is None:
        return judge_by_identities(expected, matched, false_alarm, causes)
    return _by_answer(SolvedModel(solution, causes), matched, false_alarm, var_names)


def _by_answer(
    answer: Answer, matched: MatchedDraws, false_alarm: float, var_names: list[str] | None
) -> CheckReport:
    # A solution lacks a variable that is empty, and a Deterministic that is itself random.
    require_among("var_names", var_names or (), "the answer", answer.names)
    chosen = [each for each in matched.chosen if each in answer.names]
    return judge(answer.compare(matched.found, chosen), matched, false_alarm, answer)

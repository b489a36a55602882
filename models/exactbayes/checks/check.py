"""Do these draws come from that exact answer?"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

from .._arguments import probability
from .._posterior import Posterior
from ..families.conjugate import Conjugate
from ..families.student_t import StudentTPosterior
from . import student_t  # noqa: F401 (it registers its quantities)
from .dependence import joint_quantities, with_marginals
from .draws import count_divergences, posterior_of, read_variables, submodel
from .marginals import marginal_quantities
from .quantity import Comparison
from .report import Report
from .verdict import judge


def check(draws: Any, exact: Any, false_alarm: float = 0.01, *, name: str | None = None) -> Report:
    """Compare draws with the exact answer: means, spreads, quantiles and dependence.

    Each statistic gets z = (sampled − exact) / its Monte Carlo standard error. The limit on z is
    set so that right draws fail anywhere with a chance of at most ``false_alarm``. With an R-hat
    above 1.01 or fewer than 400 effective draws, the verdict is "inconclusive".

    ``draws`` is a DataTree from any sampler, a dict of ``(chain, draw, ...)`` arrays, or a
    ``MixtureFit``. ``exact`` is a posterior, or a dict of frozen SciPy distributions and constants.
    ``name`` picks one of several nested models. The report has ``verdict``, ``findings``,
    ``table`` and ``assert_passed()``.

    >>> import exactbayes as eb
    >>> prior = eb.NormalMean(mean=0, sd=2, noise_sd=1)
    >>> exact = prior.update([1.2, 0.4, 2.1])
    >>> eb.check(exact.draw(random_seed=1), exact).verdict
    'pass'
    >>> print(eb.check(prior.update([1.2, 0.4, 1.5]).draw(random_seed=1), exact).findings[0])
    mu: the mean is too low, 0.9... against 1.138 (z = -2...).
    """
    false_alarm = probability("false_alarm", false_alarm)
    if hasattr(exact, "similarity"):
        comparison = _of_mixture(draws, exact, name)
    elif isinstance(exact, Posterior | Mapping):
        comparison = _of_unknowns(posterior_of(draws), exact, name)
    else:
        raise TypeError(
            "exact must be a posterior, such as prior.update(y), or a dict of SciPy "
            f"distributions; got {type(exact).__name__}."
            + " Cut the process into cells with .on_cells(edges)."
            * hasattr(exact, "on_cells")
        )
    if divergences := count_divergences(draws):
        note = f"The sampler reported {divergences} divergence{'s' * (divergences > 1)}."
        comparison = replace(comparison, notes=(*comparison.notes, note))
    subject = "the given distributions" if isinstance(exact, Mapping) else "the exact posterior"
    return judge(comparison, false_alarm, subject)


def _of_mixture(draws: Any, exact: Any, name: str | None) -> Comparison:
    from .mixture import mixture_quantities

    found = submodel(posterior_of(draws), ("w", "n_clusters"), name)
    return mixture_quantities(draws, exact, read_variables(found, finite=False))


def _of_unknowns(
    everything: dict[str, Any], exact: Posterior | Mapping[str, Any], name: str | None
) -> Comparison:
    given = exact.marginals() if isinstance(exact, Posterior) else exact
    targets = {str(unknown): target for unknown, target in given.items()}
    found = submodel(everything, targets, name)
    shared = {unknown: found[unknown] for unknown in targets if unknown in found}
    if not shared:
        raise ValueError(
            f"There is nothing to compare: the draws hold {list(everything)}, and the exact answer "
            f"{list(targets)}" + f" under name={name!r}" * bool(name) + "."
        )
    variables = read_variables(shared, _labels(exact))
    absent = [unknown for unknown in targets if unknown not in shared]
    notes = (f"Not in the draws, so not compared: {', '.join(absent)}.",) * bool(absent)
    if not isinstance(exact, Posterior):
        return Comparison(marginal_quantities(variables, targets, None), notes)
    marginal = marginal_quantities(with_marginals(exact, variables), targets, exact._element_labels)
    joint = [replace(quantity, minor=True) for quantity in joint_quantities(exact, variables)]
    return Comparison([*marginal, *joint], notes)


def _labels(exact: Any) -> list[list[Hashable]]:
    """The names along the axes of the unknowns."""
    if isinstance(exact, StudentTPosterior):
        return [exact._element_labels("weight", len(exact._y))]
    return list(exact._coords().values()) if isinstance(exact, Conjugate) else []

"""``fit_mixture``: from data to a fit, by the compiled sampler."""

import os
from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._arguments import one_of, whole
from .._data import Table
from .._progress import progress_bar
from .._types import Data, Floats, Seed
from .chains import Chains, OutOfRoom, Problem
from .defaults import FAMILY_OF_FACT, warn_of_few_values
from .diagnostics import warn_unless_converged
from .draws import Draws, keep_every_for
from .fit import MixtureFit
from .hyperpriors import scale_floor
from .priors import DPMixture, MixturePrior
from .rounding import cells, transformed
from .sampler.runner import NOTHING_LATENT
from .sampler.state import Seating
from .sampler.uncollapsed import Latent
from .warm_up import warm_up

#: Tables are made for so many clusters, and a run that nears their end starts again with more.
_ROOM = (250, 2000, 11_000)


def fit_mixture(
    y: Data,
    prior: MixturePrior | None = None,
    *,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    thin: int | None = None,
    transform: str | None = None,
    keep_labels: bool = False,
    random_seed: Seed = None,
    progressbar: bool = True,
    **facts: Data,
) -> MixtureFit:
    """Sample a mixture's posterior, untruncated, by collapsed Gibbs with split-merge moves.

    Without ``prior``, ``DPMixture.for_data(y)`` is used. ``trials=`` or ``exposure=`` stand beside
    counts, and then choose the base. ``transform="log"`` models the logarithms of positive data,
    and gives densities in the original units.

    Each chain makes ``tune`` sweeps of warm-up, and then ``draws`` draws of ``thin`` sweeps each.
    Left out, ``draws`` is 1,000 (fewer above 10,000 rows), and the other two follow from how fast
    the chains mix. One seed gives the same draws whatever ``cores`` is. With many rows only some
    draws keep their labels, unless ``keep_labels`` is set.

    >>> import exactbayes as eb
    >>> fit = eb.fit_mixture(eb.datasets.galaxies(), random_seed=1)
    >>> bool(fit.predictive().pdf(20_000) > 10 * fit.predictive().pdf(13_000))
    True
    """
    prior, table, rows = _read(y, prior, one_of("transform", transform, (None, "log")), facts)
    n, chains = len(table), whole("chains", chains)
    draws = int(np.clip(10_000_000 // n, 50, 1000)) if draws is None else whole("draws", draws)
    tune = None if tune is None else whole("tune", tune, minimum=0)
    thin = None if thin is None else whole("thin", thin)
    cores = min(chains, (os.cpu_count() or 1) if cores is None else whole("cores", cores))
    keep_every = keep_every_for(
        chains * draws * n, one_of("keep_labels", keep_labels, (False, True))
    )

    base, law = prior.base._replace(columns=table.columns), prior._law
    rng = np.random.default_rng(np.random.default_rng(random_seed).integers(2**63, size=2))
    latent = _latent(prior, table, transform)
    for room in _ROOM:
        seating = Seating.of(law.discount, law.log_v(n, min(n, room)), n)
        problem = Problem(base, rows, seating, latent, n + 1 if n <= room else int(0.9 * room))
        with suppress(OutOfRoom), progress_bar("Fitting the mixture", 1000, progressbar) as show:
            running = Chains(problem, rng.spawn(chains), cores, lambda done: show(int(1000 * done)))
            plan = warm_up(running, tune, rng)
            plan = plan._replace(thin=thin or plan.thin)
            made = Draws.of(base, law, running.run(plan, draws, 1.0, keep_every), keep_every)
            break
    else:
        raise ValueError(
            f"The posterior has near {_ROOM[-1]:,} clusters or more, which is the limit. "
            "Use a smaller concentration or discount, or a wider base."
        )
    made = replace(made, of_law=law.draw_given(n, made.n_clusters, rng))
    fit = MixtureFit(prior, table, rows, transform, made)
    remedy = f"Run them longer, as with thin={4 * plan.thin} and tune={draws * plan.thin}."
    warn_unless_converged(fit.diagnostics, remedy)
    return fit


def _read(
    y: Data, prior: MixturePrior | None, transform: str | None, facts: dict[str, Data]
) -> tuple[MixturePrior, Table, Floats]:
    if prior is None:
        for name in facts.keys() - FAMILY_OF_FACT.keys():
            raise TypeError(f"fit_mixture takes no keyword {name!r}.")
        prior = DPMixture.for_data(y, transform=transform, **facts)
    elif not isinstance(prior, MixturePrior):
        raise TypeError(
            f"prior must be a mixture, such as DPMixture(concentration=1, base=...); got {prior!r}."
        )
    table, rows = prior.base._read(y, **facts)
    if len(table) == 0:
        raise ValueError("There are no observations to fit. prior.simulate draws from the prior.")
    if transform and prior.base._discrete:
        raise ValueError(f"transform must be None for {type(prior.base).__name__} counts.")
    if prior.learn_base:
        warn_of_few_values(table)
    return prior, table, transformed(table, transform).values if transform else rows


def _latent(prior: MixturePrior, table: Table, transform: str | None) -> Latent:
    latent, steps = NOTHING_LATENT, None
    if prior.resolution is not None:
        lower, width = cells(table.values, prior.resolution, transform)
        latent, steps = latent._replace(lower=lower, width=width), np.median(width, axis=0)
    return latent._replace(floor=scale_floor(prior.base, steps)) if prior.learn_base else latent

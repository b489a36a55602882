"""``fit_mixture``: from data to a fit, by the compiled sampler."""

from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import __version__
from .._core.arguments import one_of, positive, whole
from .._core.observations import Observations
from .._core.types import Data, Floats, Seed
from .._core.warnings import DataWarning, warn
from ..families.contract import choosing_row_data, family_of
from ..families.diagonal_normal_gamma import DiagonalNormalGamma
from ..families.normal_gamma import NormalGamma
from ..families.normal_inverse_wishart import NormalInverseWishart
from .cells.kinds import Count, Measurement
from .cells.rows import FittedRows, find_copies, firsts_of, read_censoring
from .converging import TIME_LIMIT, fit_until_converged
from .defaults import warn_of_few_values
from .driver import MarkovKernel, sample
from .fit import MixtureFit
from .hierarchical.fit import HierarchicalFit
from .hierarchical.franchise.kernel import FranchiseKernel
from .hierarchical.groups import Groups
from .hierarchical.prior import HierarchicalDPMixture
from .kernels.chains import Workers
from .kernels.choice import kernel_for, target_of
from .prior import MixturePrior, adapted, coding_of, reader_of
from .priors import DPMixture
from .transforms import read_transform, warn_of_piles

_NORMAL = NormalGamma, DiagonalNormalGamma, NormalInverseWishart


def fit_mixture(
    y: Data,
    prior: MixturePrior | None = None,
    *,
    groups: Data = None,
    draws: int | None = None,
    tune: int | None = None,
    time_limit: float | None = TIME_LIMIT,
    chains: int = 4,
    cores: int | None = None,
    executor: Executor | None = None,
    thin: int | None = None,
    transform: Any = None,
    bounds: Any = None,
    kinds: Any = None,
    censored: Any = None,
    missing: str | None = None,
    keep_labels: bool = False,
    random_seed: Seed = None,
    progressbar: bool = True,
    **row_data: Data,
) -> MixtureFit:
    """Fit a mixture to a table, without fixing the number of clusters.

    The sampler is collapsed Gibbs with split-merge moves. It runs until the chains have converged,
    and gives a ``ConvergenceWarning`` if it has to stop before that.

    Parameters
    ----------
    y : array-like or pandas.DataFrame
        The data. Rows are observations.
    prior : DPMixture, PitmanYorMixture or MixtureOfFiniteMixtures, optional
        By default, ``DPMixture.for_data(y)``. With ``groups``, it is a ``HierarchicalDPMixture``.
    groups : array-like, optional
        Each row's group, as a label of any kind. The groups share clusters, in different
        proportions.
    draws : int, optional
        Make just so many draws in each chain, whether or not they converge. By default the chains
        make 1,000, or fewer above 50,000 rows, and go on if those are not enough.
    tune : int, optional
        The sweeps of warm-up, where a sweep updates every row's cluster once. By default, as many
        as it takes to measure how fast the chains mix.
    time_limit : float or None
        The seconds for which a run may go on in order to converge, or None for no limit. Warm-up
        and 100 draws are made in any case. It does not apply if ``draws`` is given.
        Compilation is not counted.
    chains : int
        The number of chains.
    cores : int, optional
        The number of threads. Above 20,000 rows, even one chain can use several.
    executor : concurrent.futures.Executor, optional
        Where to run the chains, such as Dask's ``client.get_executor()``.
    thin : int, optional
        The sweeps for each draw. By default it follows from how fast the chains mix.
    transform : {"log"} or dict, optional
        Model the logarithm of positive data. A dict applies it by column. Answers are still in the
        original units.
    bounds : tuple or dict, optional
        ``(lower, upper)``, with None for no bound, or a dict of those by column. No probability
        will lie outside them.
    kinds : dict, optional
        By column: ``"real"``, ``"positive"``, ``"count"``, ``"ordinal"``, ``"category"`` or
        ``"zero-inflated"``. The kind of any other column is recognised from its values, and
        ``fit.prior.kinds`` shows them all. With a ``prior``, pass them to its ``for_data`` instead.
    censored : array-like, tuple or dict, optional
        Booleans, true where the real value is above the recorded one. Or ``(lower, upper)``: two
        limits, at or past which a value is censored, or two columns with the ends of each row's
        interval. For a table, a dict of these by column.
    missing : {"impute"}, optional
        Allow missing values in ``y``, which are assumed to be missing at random.
    keep_labels : bool
        Keep every row's cluster in every draw. Otherwise at most 20 million labels are kept.
    random_seed : int or numpy.random.Generator, optional
        Makes the result repeatable, whatever ``cores`` and ``executor`` are. If a run nears its
        time limit, its length depends on the clock, and ``fit.settings`` repeats it.
    progressbar : bool
        Whether to show progress.
    **row_data
        ``trials`` or ``exposure`` for counts, ``se`` for estimates with known errors, or ``X`` for
        a mixture of regressions. Without ``prior``, they also choose the base.

    Returns
    -------
    MixtureFit
        With ``partition``, ``predictive``, ``impute`` and the other answers. With ``groups``, it is
        a ``HierarchicalFit``.

    Examples
    --------
    >>> import exactbayes as eb
    >>> fit = eb.fit_mixture(eb.datasets.galaxies(), random_seed=1)
    >>> bool(fit.predictive().pdf(20_000) > 10 * fit.predictive().pdf(13_000))
    True
    """
    kind = DPMixture if groups is None else HierarchicalDPMixture
    described = {"transform": transform, "bounds": bounds, "kinds": kinds, "censored": censored}
    prior, whole_data = _read(y, prior, kind, described, missing, row_data)
    table, measured = whole_data.table, reader_of(prior).measured
    plain = coding_of(prior, whole_data, None)
    scales = read_transform(transform, bounds, table, measured, plain.steps)
    read = Groups.read(groups, table) if isinstance(prior, HierarchicalDPMixture) else None
    data = _without_copies(whole_data, read) if prior.kinds else whole_data
    exact = plain.measured & (data.censoring is None or np.isnan(data.censoring[..., 0]).all(0))
    warn_of_piles(scales, data.table, plain.steps, exact)
    if prior.learn_base:
        warn_of_few_values(data.table, plain.measured)
    draws = None if draws is None else whole("draws", draws)
    limit = np.inf if time_limit is None else positive("time_limit", time_limit)
    if not isinstance(random_seed, int | np.integer):  # so that every fit has a seed to record
        random_seed = int(np.random.default_rng(random_seed).integers(2**63))
    settings = {
        "version": __version__,
        "random_seed": int(random_seed),
        "chains": whole("chains", chains),
        "tune": None if tune is None else whole("tune", tune, minimum=0),
        "thin": None if thin is None else whole("thin", thin),
        "keep_labels": one_of("keep_labels", keep_labels, (False, True)),
    }
    workers = Workers.of(cores, executor)
    kernel: MarkovKernel[Any, Any, Any]
    fitted: type[MixtureFit]
    if isinstance(prior, HierarchicalDPMixture) and read is not None:
        if data.copy_of is not None:
            read = replace(read, codes=read.codes[firsts_of(data.copy_of)])
        kernel, fitted = FranchiseKernel.of(prior, data, read, scales), HierarchicalFit
    else:
        kernel, fitted = kernel_for(target_of(prior, data, scales)), MixtureFit
    build = partial(fitted, prior, data, scales)
    if draws is None:
        return fit_until_converged(kernel, build, settings, workers, progressbar, limit)
    fit = build(*sample(kernel, draws, settings, workers, progressbar))
    fit._warn_unless_converged()
    return fit


def _read(
    y: Data,
    prior: MixturePrior | None,
    kind: type[MixturePrior],
    described: dict[str, Any],
    missing: str | None,
    row_data: dict[str, Data],
) -> tuple[MixturePrior, FittedRows]:
    if prior is None:
        for name in row_data.keys() - choosing_row_data().keys():
            raise TypeError(f"fit_mixture takes no keyword {name!r}.")
        prior = kind.for_data(y, missing=missing, **described, **row_data)
    elif not isinstance(prior, MixturePrior):
        raise TypeError(
            f"prior must be a mixture, such as DPMixture(concentration=1, base=...); got {prior!r}."
        )
    elif kind is HierarchicalDPMixture and not isinstance(prior, kind):
        raise TypeError(
            f"A {type(prior).__name__} takes no groups. Use a HierarchicalDPMixture, such as "
            "HierarchicalDPMixture.for_data(y)."
        )
    elif described["kinds"] is not None:
        raise ValueError(
            "kinds is part of the prior. Leave the prior out, or make it with "
            f"{type(prior).__name__}.for_data(y, kinds=...)."
        )
    prior = adapted(prior, row_data)
    data = reader_of(prior).read(y, missing=missing, **row_data)
    if len(data) == 0:
        raise ValueError("There are no observations to fit. prior.simulate draws from the prior.")
    censoring = read_censoring(described["censored"], data.table)
    if censoring is not None:
        _require_censorable(prior, data, censoring)
    return prior, FittedRows.around(data, censoring)


def _require_censorable(prior: MixturePrior, data: Observations, censoring: Floats) -> None:
    family, kinds = family_of(prior.base), coding_of(prior, data, None).kinds
    normal = [at for held, part in family.parts if isinstance(part.prior, _NORMAL) for at in held]
    for column in np.flatnonzero(~np.isnan(censoring[..., 0]).all(axis=0)).tolist():
        if not (isinstance(kinds[column], Measurement | Count) and kinds[column].at[0] in normal):
            raise ValueError(
                f"Under this prior, {data.table.describe(column)} cannot be censored. Pass "
                "censored= to for_data too, or leave out the prior and any row data. Covariates "
                "can be columns of y."
            )


def _without_copies(data: FittedRows, groups: Groups | None) -> FittedRows:
    beside = [each for each in (data.censoring, groups and groups.codes) if each is not None]
    distinct = data.without_copies(find_copies(data.y, beside))
    if len(distinct) < len(data):
        warn(
            f"{len(data) - len(distinct):,} of the {len(data):,} rows repeat an earlier row, far "
            "more than rounding explains. They are taken for copies, as a join makes, so each "
            "different row counts once. To count them all, pass a prior with a base of your own.",
            DataWarning,
        )
    return distinct

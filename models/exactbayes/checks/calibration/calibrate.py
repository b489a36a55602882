"""Simulation-based calibration (Talts et al. 2018), for where no exact answer can judge."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..._core.arguments import one_of, probability, whole
from ..._core.types import Data, Seed
from ..compare.draws import count_divergences, is_model
from ..compare.matching import read_var_names
from ..replicates import Failure, Job, run_replicates
from .experiments import Experiment, experiment_for
from .ranks import Ranked, rank_all
from .refit import Refit, release, without_routine_warnings
from .verdict import CalibrationReport, judge_ranks

#: When this many simulations raise before any works, the fault is in ``fit`` and not in the data.
_PATIENCE = 10
_TO_GO_FASTER = "For less, lower simulations or pass an executor."


def calibrate(
    prior: Any,
    n_obs: int | None = None,
    fit: Callable[..., Any] | None = None,
    *,
    simulations: int = 200,
    draws: int | None = None,
    tune: int | None = None,
    nuts_sampler: Literal["pymc", "nutpie"] | None = None,
    target_accept: float | None = None,
    var_names: Sequence[str] | None = None,
    false_alarm: float = 0.01,
    random_seed: Seed = None,
    executor: Executor | None = None,
    progressbar: bool = True,
    **row_data: Data,
) -> CalibrationReport:
    """Test a model and its sampler by simulation-based calibration.

    Each simulation draws true values from the prior and data given them, fits those data, and ranks
    the truth among the draws. If the draws are right, the ranks are uniform, for each unknown,
    for the log prior and for the log likelihood.

    Parameters
    ----------
    prior : pymc.Model, bambi.Model or prior
        A model with proper priors and no ``Potential``, which is left unchanged. Or one of the
        package's priors, with ``n_obs`` and ``fit``.
    n_obs : int, optional
        For a prior, the number of rows in each data set. A model's data sets are shaped like its
        own data.
    fit : callable, optional
        The sampler to test. For a model, it takes a copy with simulated data and returns draws; by
        default it is the sampler that ``pm.sample`` would pick, compiled once. For a prior, it is a
        factory, or takes ``y`` and returns draws. It is also given ``random_seed``, ``draws``,
        ``tune``, ``prior`` and the ``row_data``, if it has those parameters. A model's copy is a
        ``pm.Model``, with the simulated y in ``model.rvs_to_values[model["y"]].eval()``.
    simulations : int
        The number of data sets. At least 50 are needed for a pass.
    draws, tune : int, optional
        For each of two chains. The built-in samplers take 250 of each.
    nuts_sampler : {"pymc", "nutpie"}, optional
        As in ``pm.sample``, for a model without ``fit``.
    target_accept : float, optional
        Likewise.
    var_names : sequence of str, optional
        The variables to rank, a model's Deterministics included. By default, every unknown, but
        with a mixture variable's mean and sd in place of its components.
    false_alarm : float
        The largest probability of failing a right sampler.
    random_seed : int or numpy.random.Generator, optional
        Makes the result repeatable, with or without an ``executor``.
    executor : concurrent.futures.Executor, optional
        Where to run the simulations.
    progressbar : bool
        Whether to show progress, and to say after a few fits how long the rest will take.
    **row_data
        A prior's ``trials``, ``exposure``, ``se`` or ``X``, or a Dirichlet process's ``edges``.

    Returns
    -------
    CalibrationReport
        With ``verdict``, ``findings``, ``table``, ``ranks``, ``divergences`` and ``failures``.

    Raises
    ------
    ValueError
        If the model cannot be simulated, or a prior is so vague that its data cannot be fitted.

    Examples
    --------
    >>> import exactbayes as eb
    >>> prior = eb.NormalMean(mean=0, sd=1, noise_sd=2)
    >>> def ignore_the_data(y, random_seed):
    ...     return prior.draw(100, random_seed=random_seed)
    >>> report = eb.calibrate(prior, 20, ignore_the_data, simulations=50, random_seed=1)
    >>> report.table["verdict"].to_dict()
    {'mu': 'pass', 'log_likelihood': 'fail'}
    """
    simulations, var_names = whole("simulations", simulations), read_var_names(var_names)
    false_alarm, rng = probability("false_alarm", false_alarm), np.random.default_rng(random_seed)
    lengths = {
        name: whole(name, value, minimum)
        for name, value, minimum in (("draws", draws, 1), ("tune", tune, 0))
        if value is not None
    }
    if not (fit is None or callable(fit)):
        raise TypeError(
            f"fit must be a factory or a function from data to draws, got {type(fit).__name__}."
        )
    nuts_options = {
        "nuts_sampler": one_of("nuts_sampler", nuts_sampler, [None, "pymc", "nutpie"]),
        "target_accept": None
        if target_accept is None
        else probability("target_accept", target_accept),
    }
    if fit is not None:
        _refuse(nuts_options, "fit chooses its own sampler")

    job: Job[Ranked]
    notes_on: Callable[[list[Failure]], list[str]] | None = None
    if is_model(prior):
        from .of_model import ModelSimulation

        _refuse(row_data | {"n_obs": n_obs}, "A model has its own data, and takes fit= by keyword")
        job = ModelSimulation(prior, fit, var_names, lengths, nuts_options)
        n_obs, notes, notes_on = job.n_obs, job.notes, job.notes_on
    else:
        experiment = experiment_for(prior, whole("n_obs", n_obs), row_data)
        if fit is None:
            raise TypeError(
                "To calibrate with a prior, pass fit: a factory, or a function from y to draws."
            )
        experiment.require_usable()
        refit = Refit(fit, prior, row_data, lengths, example=experiment.simulate(rng)[1])
        job, n_obs = _PriorSimulation(experiment, refit, var_names), experiment.n_obs
        notes = [f"No unknown is ranked but {', '.join(var_names)}."] if var_names else []
    try:
        with without_routine_warnings():
            outcomes = run_replicates(
                [job] * simulations,
                random_seed=rng,
                executor=executor,
                label="Calibrating",
                progressbar=progressbar,
                patience=_PATIENCE,
                advice=_TO_GO_FASTER,
            )
    finally:
        release()
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    if failures and notes_on:
        notes = [*notes_on(failures), *notes]
    return judge_ranks(outcomes, false_alarm, n_obs, notes)


@dataclass(frozen=True)
class _PriorSimulation:
    experiment: Experiment
    refit: Refit
    var_names: Sequence[str] | None

    def __call__(self, seed: int) -> Ranked:
        rng = np.random.default_rng(seed)
        truth, y = self.experiment.simulate(rng)
        with without_routine_warnings():
            # With the data's own seed, the fit would replay the numbers that made the truth.
            result = self.refit(y, seed ^ 1)
        pairs, lacking = self.experiment.quantities(truth, y, result, self.var_names)
        return Ranked(rank_all(pairs, rng), count_divergences(result), lacking=lacking)


def _refuse(arguments: dict[str, Any], reason: str) -> None:
    if given := [name for name, value in arguments.items() if value is not None]:
        raise TypeError(f"{reason}: leave out {' and '.join(given)}.")

"""What a kernel must offer, and the one driver that warms up, runs and extends every kernel.

Work is counted in rows and clusters, never in seconds, so that a seed always gives the same draws.
Nothing adapts after warm-up. ``converging.py`` decides how long a default run goes on.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._core.convergence import effective_draws
from .._core.progress import progress_bar
from .._core.types import Floats, Ints
from ..families.contract import family_of
from .clusters import compiled_family
from .clusters.interface import SIZE
from .clusters.store import empty_cluster
from .diagnostics import SeparateModes
from .draws import Draws, entropies, keep_every_for
from .kernels.chain import ChainState, Plan, Run, Target, Watch
from .kernels.chains import Chains, Workers
from .kernels.jumps import Jumps

#: The share of the progress bar that warm-up takes, and the bar's steps.
WARM_UP_SHARE, _STEPS = 0.25, 1000
#: Warm-up ends with a run of this many autocorrelation times.
_TIMES = 30
#: Autocorrelation times are sweeps to an effective draw. With so many draws in each, a draw is
#: worth about 0.4 independent ones, and a thousand of them pass the diagnostics with room to spare.
_DRAWS_A_TIME = 2.5
#: What one chain may spend on a thousand draws, in visits to a row among a few narrow clusters.
_VISITS = 12_000_000

#: Is told the share of the whole work that is done.
type Reporter = Callable[[float], None]


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """Where chains stopped, in the model's own terms, so that any later kernel can go on.

    A learnt base is not part of it: that is in the draws.
    """

    #: The draw of each chain at which this is taken.
    draw: int
    #: (chain, row): from 1, and some numbers may be unused.
    labels: Ints
    #: (chain, row, column): on the modelled scale, where values were rounded or missing.
    values: Floats | None
    #: By chain, the state of its NumPy generator.
    generators: list[Any]
    #: By chain, the sweeps since its clusters were summed afresh. Only an exact repeat needs it.
    ages: list[int]

    @classmethod
    def of(cls, states: list[ChainState], modelled: Floats) -> Self:
        values = np.array([state.rows[:, : modelled.shape[1]] for state in states])
        return cls(
            draw=states[0].draws - 1,
            labels=np.array([state.labels for state in states]),
            values=None if ((values == modelled) | np.isnan(values)).all() else values,
            generators=[state.rng.bit_generator.state for state in states],
            ages=[state.age for state in states],
        )

    @classmethod
    def at_last_labels(cls, made: Draws, rng: np.random.Generator) -> Self:
        """For draws that were made elsewhere."""
        n_chains, kept, _ = made.labels.shape
        generators = [stream.bit_generator.state for stream in rng.spawn(n_chains)]
        draw = (kept - 1) * made.keep_every
        return cls(draw, made.labels[:, -1] + 1, None, generators, [0] * n_chains)

    def restored(
        self, target: Target, made: Draws, chain: int
    ) -> tuple[Floats, Ints, Floats, np.random.Generator]:
        """What every kernel resumes from: a chain's rows, labels, base and generator."""
        rng, rows = np.random.default_rng(), target.rows
        rng.bit_generator.state = self.generators[chain]
        number = chain * made.n_clusters.shape[1] + self.draw
        learnt = family_of(made.clusters).take(made.starts[[number]]).prior
        base = empty_cluster(compiled_family(target.base), learnt)
        if self.values is not None:
            rows = np.column_stack([self.values[chain], rows[:, self.values.shape[-1] :]])
        return rows, self.labels[chain].astype(np.int32), base, rng


class Launch(NamedTuple):
    """What warm-up is asked for, and what it runs on."""

    n_chains: int
    #: Its sweeps. With None, as many as it takes to time the chains.
    tune: int | None
    workers: Workers
    report: Reporter
    rng: np.random.Generator

    def within(self, share: float, tune: int) -> "Launch":
        """For an earlier stage, which fills only a share of the progress bar."""
        return self._replace(tune=tune, report=lambda done: self.report(share * done))


@dataclass(frozen=True)
class Tuning[S: ChainState, P: Plan]:
    """Chains that have found the posterior, and the limits within which they are then timed."""

    chains: Chains[S]
    plan: P
    #: The sweeps of the first timed run. It is doubled until it suffices, up to ``longest``.
    length: int
    longest: float = 0
    most_thin: int = 1
    #: The sweeps already made that count towards ``tune``.
    spent: int = 0
    #: Between separate modes. They are made only once warm-up is over.
    jumps: Jumps | None = None


@dataclass(frozen=True)
class MarkovKernel[T: Target, S: ChainState, P: Plan](ABC):
    """A Markov kernel that leaves the target invariant. It starts, advances and resumes a state."""

    target: T
    plan_type: ClassVar[Any]

    @abstractmethod
    def start(self, launch: Launch) -> Tuning[S, P]:
        """Chains from dispersed starts."""

    @staticmethod
    @abstractmethod
    def advance(
        state: S, target: T, plan: P, draws: int, keep_every: int = 0, watch: Watch | None = None
    ) -> tuple[S, Run]:
        """Advancing by m draws and then by n gives exactly what advancing by m + n does.

        So too, a draw of m sweeps must leave the state that m draws of one sweep do. The state
        that is given stays as it is. A call for no draws compiles all that is needed.
        """

    @abstractmethod
    def resume(self, last: Checkpoint, made: Draws, chain: int) -> S:
        """One chain's state, from what a saved fit holds."""

    def draws(self, runs: list[Any], keep_every: int, rng: np.random.Generator) -> Draws:
        made = Draws.of(self.target.base, self.target.law, runs, keep_every)
        # Draw by draw, so that a longer run starts with the same numbers.
        of_law = self.target.law.draw_given(made.n_rows, made.n_clusters.T, rng)
        return replace(made, of_law={name: each.T.copy() for name, each in of_law.items()})

    def generator(self, seed: Any) -> np.random.Generator:
        """Not the seed's own stream, which the user may have simulated the data with."""
        return np.random.default_rng(np.random.default_rng(seed).integers(2**63, size=2))


type _AnyKernel = MarkovKernel[Any, Any, Any]


@dataclass(frozen=True, eq=False)
class Sampling:
    """How a fit was run, and where it stopped. A fit that was made elsewhere knows neither."""

    #: The package's ``version``, and the arguments of ``fit_mixture`` that would repeat the run.
    settings: dict[str, Any]
    #: As they ran, or as a file holds them.
    states: list[ChainState] | Checkpoint | None = None
    #: The fields of the plan that warm-up settled. Without one, warm-up is made again.
    plan: dict[str, Any] | None = None
    jumps: Jumps | None = None
    #: Draws the concentration or the number of components.
    rng_state: Any = None
    #: What the verdict needs to know of the jumps. Unlike them, it is saved with the fit.
    modes: SeparateModes | None = None
    #: On this machine, for all the chains. It is not saved.
    seconds_a_draw: float | None = None


def sample(
    kernel: _AnyKernel, draws: int, settings: dict[str, Any], workers: Workers, progressbar: bool
) -> tuple[Draws, Sampling]:
    keep_every = keep_every_of(kernel, settings, draws)
    with progress("Fitting the mixture", progressbar) as report:
        launch = launch_of(kernel, settings, workers, report)
        chains, plan, _ = warm_up(kernel, launch)
        return _run(kernel, chains, plan, launch.rng, draws, keep_every, settings)


def launch_of(
    kernel: _AnyKernel, settings: dict[str, Any], workers: Workers, report: Reporter
) -> Launch:
    """Of a new fit. Any run that its settings are to repeat must start from this."""
    rng = kernel.generator(settings["random_seed"])
    return Launch(settings["chains"], settings["tune"], workers, report, rng)


def extend(
    kernel: _AnyKernel,
    made: Draws,
    sampling: Sampling,
    more: int,
    workers: Workers,
    progressbar: bool,
) -> tuple[Draws, Sampling]:
    n_chains, draws = made.n_clusters.shape
    settings = sampling.settings | {"chains": n_chains}
    keep_every = keep_every_of(kernel, settings, draws + more, made.keep_every)
    with progress("Extending the fit", progressbar) as report:
        chains, plan, rng = resumed(kernel, made, sampling, workers, report)
        later, sampling = _run(kernel, chains, plan, rng, more, keep_every, settings)
    return made.followed_by(later), sampling


def keep_every_of(kernel: _AnyKernel, settings: dict[str, Any], draws: int, before: int = 1) -> int:
    """Draws to each set of labels that is kept: a multiple of what it was ``before``."""
    labels = settings["chains"] * draws * len(kernel.target.rows)
    return before * -(-keep_every_for(labels, settings.get("keep_labels", False)) // before)


def resumed(
    kernel: _AnyKernel, made: Draws, sampling: Sampling, workers: Workers, report: Reporter
) -> tuple[Chains[Any], Any, np.random.Generator]:
    """The chains where they stopped, their plan, and the generator of the law's unknowns."""
    n_chains, settings = len(made.n_clusters), sampling.settings
    # Draws that were made elsewhere have no seed, so some of their own numbers stand in.
    rng = kernel.generator(settings.get("random_seed", made.sizes[-1000:]))
    if plan := _plan_from(kernel.plan_type, sampling.plan or {}):
        chains = Chains[Any](kernel.target, [], kernel.advance, workers, report, sampling.jumps)
    else:
        launch = Launch(n_chains, settings.get("tune"), workers, report, rng)
        chains, plan, _ = warm_up(kernel, launch)
    if sampling.rng_state is not None:
        rng.bit_generator.state = sampling.rng_state
    states = sampling.states or Checkpoint.at_last_labels(made, rng)
    if isinstance(states, Checkpoint):
        states = [kernel.resume(states, made, chain) for chain in range(n_chains)]
    chains.states = states
    return chains, plan, rng


def warm_up[S: ChainState, P: Plan](
    kernel: MarkovKernel[Any, S, P], launch: Launch
) -> tuple[Chains[S], P, int]:
    """Start the chains, time how fast they mix, and settle how many sweeps go into a draw.

    Last comes the ``tune`` that would leave them where they are.
    """
    tuning, tune, time = kernel.start(launch), launch.tune, 1.0
    swept = tuning.spent
    chains, length = tuning.chains, tuning.length if tune is None else tune - tuning.spent
    while length > 0:
        runs = chains.run(tuning.plan, length, WARM_UP_SHARE * (1 - 0.5 / np.log2(1 + length)))
        # Chains in different modes would agree no better for being thinned.
        together = [[run] for run in runs] if tuning.jumps else [runs]
        time, swept = max(map(_autocorrelation_time, together)), swept + length
        is_enough = length >= _TIMES * time or 2 * length > tuning.longest
        length = 2 * length if tune is None and not is_enough else 0
    thin = int(np.clip(np.ceil(time / _DRAWS_A_TIME), 1, tuning.most_thin))
    chains.jumps = tuning.jumps
    chains.states = [replace(state, draws=0) for state in chains.states]
    return chains, tuning.plan._replace(thin=thin), swept


def affordable_sweeps(rows: int, slots: int, fields: int, visits: float = _VISITS) -> float:
    """For a thousand draws. A visit's measured cost grows with the clusters and their width."""
    return visits / (rows * max(1, (1 + slots / 8) * (25 + fields) / 200))


def _autocorrelation_time(runs: list[Run]) -> float:
    """The slower of the partition's and the base's, in the last two thirds of the runs."""
    packed, n_clusters = np.concatenate([r.clusters for r in runs]), [r.n_clusters for r in runs]
    bases = packed[packed[:, SIZE] == 0]
    learnt, first = bases.T[np.ptp(bases, axis=0) > 0], len(n_clusters[0]) // 3
    others = np.hstack([run.other_unknowns for run in runs])
    # Of a learnt base, kappa comes first and a part of the scale last.
    followed = np.ravel(n_clusters), entropies(packed[:, SIZE]), *others, *learnt[:2], *learnt[-1:]
    late = np.reshape(followed, (len(followed), len(runs), -1))[..., first:]
    return float(max(series.size / effective_draws(series) for series in late))


def _run(
    kernel: _AnyKernel,
    chains: Chains[Any],
    plan: Plan,
    rng: np.random.Generator,
    draws: int,
    keep_every: int,
    settings: dict[str, Any],
) -> tuple[Draws, Sampling]:
    plan = plan._replace(thin=settings.get("thin") or plan.thin)
    runs = chains.run(plan, draws, 1.0, keep_every)
    return recorded(kernel, chains, plan, runs, keep_every, rng, settings)


def recorded(
    kernel: _AnyKernel,
    chains: Chains[Any],
    plan: Plan,
    runs: list[Run],
    keep_every: int,
    rng: np.random.Generator,
    settings: dict[str, Any],
) -> tuple[Draws, Sampling]:
    """The runs that the chains have just made, and where those left them."""
    made = kernel.draws(runs, keep_every, rng)
    if "random_seed" in settings:
        settings = settings | {"thin": plan.thin}
    jumps, modes = chains.jumps, None
    if jumps:
        counts = [float(mode.n_clusters) for mode in jumps.modes]
        modes = SeparateModes(counts, float(jumps.acceptance / jumps.every))
    state, pace = rng.bit_generator.state, chains.seconds_a_sweep * plan.thin
    return made, Sampling(settings, chains.states, plan._asdict(), jumps, state, modes, pace)


def _plan_from(kind: Any, fields: dict[str, Any]) -> Any:
    """A saved plan may hold other kernels' fields too. None if it lacks one that is needed."""
    own = kind._field_defaults | {name: fields[name] for name in kind._fields if name in fields}
    return kind(**own) if len(own) == len(kind._fields) else None


@contextmanager
def progress(title: str, show: bool) -> Iterator[Reporter]:
    with progress_bar(title, _STEPS, show) as update:
        yield lambda done: update(int(_STEPS * done))

"""Hidden Markov chains, whose oracle is a plain forward recursion at each point of a grid."""

from functools import partial, reduce

import numpy as np
from scipy import special, stats

from .case import LIGHT_POSITIVE, LIGHT_REAL, PROBABILITY, Case
from .hierarchies import over

_AS_POTENTIAL = """\
s = pm.Categorical("s", np.full({k}, 1 / {k}), shape={shape})
pm.Potential("start", pt.log({k} * pt.as_tensor(first)[s[0]]))
pm.Potential("steps", pt.log({k} * moves[s[:-1], s[1:]]))"""
_AS_SCAN = """\
def step(last, rng, moves):
    return pm.{draw}, rng=rng, return_next_rng=True)[::-1]
def chain(start, moves, size):
    carried = [start, pt.random.shared_rng(seed=0)]
    return pytensor.scan(step, None, carried, moves, {steps}, return_updates=False)[0]
start = pm.Categorical("start", first, shape={shape}[1:])
later = pm.CustomDist("later", start, moves, dist=chain, dtype="int64")
s = pm.Deterministic("s", pt.concatenate([start[None], later]))"""
_SUMMED_OUT = """\
logs = pm.logp(pm.{emission}, np.nan_to_num(data)[..., None]) * ~np.isnan(data)[..., None]
def step(row, last, log_moves):
    return pt.logsumexp(last[..., None] + log_moves, axis=-2) + row
begun = np.log(first) + logs[0]
forward = pytensor.scan(step, logs[1:], begun, pt.log(moves), return_updates=False)
pm.Potential("y", pt.logsumexp(forward[-1], axis=-1))"""


def _forward(first: np.ndarray, moves: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """The log likelihood at each point. ``logs`` is (steps, points, sequences, states)."""
    ahead, log_moves = np.log(first), np.log(moves)
    sources = [
        np.flatnonzero(column) for column in moves.any(axis=0).T | np.eye(len(first), dtype=bool)
    ]
    for row in logs:
        known = ahead + row
        # Only the moves that are possible, each for all the points at once.
        columns = [
            reduce(np.logaddexp, (known[..., j] + log_moves[:, j, k, None] for j in sources[k]))
            for k in range(len(first))
        ]
        ahead = np.stack(columns, axis=-1)
    return np.logaddexp.reduce(known, axis=-1).sum(axis=-1)


def hidden_chain(case: Case) -> None:
    """One or more sequences, with up to two unknowns in the transitions and the emissions."""
    rng, k = case.rng, case.pick([2, 2, 3, 4])
    shape = steps, sequences = int(case.between(2, 80)), case.pick([1, 1, 2, 3])
    case.rows = steps * sequences
    # Where a chain goes when it leaves a state: anywhere else, or only to the next.
    leave = np.roll(np.eye(k), 1, axis=1) if case.chance(0.4) else (1 - np.eye(k)) / (k - 1)
    if case.chance(0.25):
        leave[-1] = np.eye(k)[-1]
    first, is_count = rng.dirichlet(np.full(k, 3.0)), case.chance(0.4)
    levels = 1 + 2.0 * np.arange(k) if is_count else np.linspace(-1, k - 1, k)

    fixed, unknowns = {"stay": case.between(0.5, 0.95), "a": 1.0}, []
    for name, priors in ("stay", PROBABILITY), ("a", (LIGHT_POSITIVE if is_count else LIGHT_REAL)):
        if case.chance(0.65):
            unknowns.append(case.unknown(name, priors[:4]))
        else:
            case.lines.append(f"{name} = pt.constant({fixed[name]!r}, dtype='float64')")
    true = fixed | {u.name: u.value for u in unknowns}

    def moves_at(stay: np.ndarray) -> np.ndarray:
        stay = np.reshape(stay, (-1, 1, 1))
        return stay * np.eye(k) + (1 - stay) * leave

    states = [rng.choice(k, sequences, p=first)]
    for _ in range(steps - 1):
        states.append([rng.choice(k, p=moves_at(true["stay"])[0, j]) for j in states[-1]])
    level = levels[np.array(states)]
    y = rng.poisson(true["a"] * level) * 1.0 if is_count else rng.normal(true["a"] + level)
    if case.chance(0.3):
        y.ravel()[1:][rng.random(y.size - 1) < 0.15] = np.nan
    case.data |= {"first": first, "leave": leave, "levels": levels, "data": y}

    case.lines += ["import pytensor", f"moves = stay * np.eye({k}) + (1 - stay) * leave"]
    emission = "Poisson{}(a * {})" if is_count else "Normal{}(a + {}, 1)"
    form = case.pick([_AS_POTENTIAL, _AS_SCAN, _AS_SCAN, _SUMMED_OUT][: 3 + bool(unknowns)])
    is_binary = k == 2 and case.chance(0.5)
    draw = "Bernoulli.dist(moves[last, 1]" if is_binary else "Categorical.dist(moves[last]"
    words = {"k": k, "shape": shape, "steps": steps - 1, "draw": draw}
    case.lines += form.format(emission=emission.format(".dist", "levels"), **words).splitlines()
    if form is not _SUMMED_OUT:
        case.add("y", emission.format("", "pt.as_tensor(levels)[s]")[:-1] + ", observed=data)")
    asked = [] if form is _SUMMED_OUT else [(steps // 2, sequences - 1), (0, 0)]
    asked, kept = asked[: 3 - len(unknowns)], {}

    def tables(values: dict) -> tuple[np.ndarray, np.ndarray]:
        a, seen = np.reshape((fixed | values)["a"], (-1, 1, 1)), y[:, None, :, None]
        if is_count:
            logs = special.xlogy(seen, a * levels) - a * levels - special.gammaln(seen + 1)
        else:
            logs = stats.norm.logpdf(seen, a + levels)
        return moves_at((fixed | values)["stay"]), np.where(np.isnan(seen), 0, logs)

    def chances_at(values: dict, t: int, j: int) -> np.ndarray:
        """Of each state: the share of the likelihood that is left if the others are barred."""
        (moves, logs), barred = tables(values), np.zeros((k, steps, 1, 1, k))
        barred[:, t, 0, 0] = np.log(np.eye(k))
        forced = [_forward(first, moves, logs[:, :, [j]] + each) for each in barred]
        return np.nan_to_num(special.softmax(forced, axis=0))

    def given(values: dict, _: bool) -> tuple:
        each = [chances_at(values, *place) for place in asked]
        means = [np.arange(k) @ chances for chances in each]
        squares = [(np.arange(k)[:, None] - mean) ** 2 for mean in means]
        variances = [(x * chances).sum(axis=0) for x, chances in zip(squares, each, strict=True)]
        return _forward(first, *tables(values)), means, variances

    def law(t: int, j: int, points: np.ndarray, _: object, __: object, x: float) -> np.ndarray:
        values = {unknown.name: points[:, i] for i, unknown in enumerate(unknowns)}
        if (key := (t, j, points.tobytes())) not in kept:
            kept[key] = chances_at(values, t, j)
        return (np.arange(k) <= x) @ kept[key]

    laws = {("s", t * sequences + j): partial(law, t, j) for t, j in asked}
    case.oracle = lambda _: over(case, unknowns, given, laws)

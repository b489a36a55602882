"""One seed's model, solved and held to the oracle."""

import signal
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor

import exactbayes as eb

from . import chains, grammar, hierarchies, linear
from .case import Case
from .truth import Exists, Key, Marginal, Moment, Truth, UnsettledError

#: How many of every hundred seeds each family gets.
FAMILIES: dict[Callable[[Case], None], int] = {
    grammar.one_unknown: 18,
    chains.hidden_chain: 4,
    grammar.two_unknowns: 11,
    grammar.modes: 10,
    grammar.periodic: 4,
    grammar.discrete: 10,
    grammar.gaps: 5,
    grammar.tails: 5,
    linear.regression: 7,
    linear.hierarchy: 11,
    hierarchies.conjugate: 5,
    hierarchies.comparison: 3,
    hierarchies.spike_and_slab: 2,
    hierarchies.group_effects: 2,
    hierarchies.rotated: 3,
}
_SLOTS = [family for family, share in FAMILIES.items() for _ in range(share)]
#: An answer is wrong if it is off by more than this many times its stated error.
MARGIN = 2.0
#: Above this error, in sds, a row counts as marked not accurate.
ACCURATE = 0.02
#: What rounding alone may move a number by, relative to its size.
ROUNDING = 1e-14
LEVELS = {"lower": 0.025, "upper": 0.975}


class _OutOfTime(BaseException):
    """Not an Exception, so that the code which it interrupts does not handle it."""


@dataclass(frozen=True)
class Row:
    """An element's summary. ``error`` covers all four numbers, ``moment_error`` the first two."""

    mean: float
    sd: float
    lower: float
    upper: float
    error: float
    moment_error: float
    cdf: Callable[[float], float]
    cdf_error: float


@dataclass(frozen=True)
class Answer:
    rows: dict[Key, Row]
    log_evidence: float | None
    error: float
    is_proved: bool
    method: str


@dataclass
class Trial:
    """``record`` is what goes in the file. The rest is for looking into one seed."""

    case: Case
    record: dict = field(default_factory=dict)
    truth: Truth | None = None
    answer: Answer | None = None


def family_of(seed: int) -> Callable[[Case], None]:
    # 37 is prime to 100, so any hundred seeds in a row fill each slot once, in a mixed order.
    return _SLOTS[37 * seed % len(_SLOTS)]


def generate(seed: int) -> Case:
    case, family = Case(np.random.default_rng(seed)), family_of(seed)
    case.family = family.__name__
    with np.errstate(all="ignore"):
        family(case)
    return case


def answer_of(model: pm.Model, seed: int) -> Answer:
    solution = eb.solve(model, random_seed=seed, progressbar=False)
    table, marginals, rows = solution.summary(), solution.marginals(), {}
    for name, marginal in marginals.items():
        own = table[(table.index == name) | table.index.str.startswith(f"{name}[")]
        errors = own["error"].to_numpy() if "error" in own else np.full(len(own), solution.error)
        moment_errors = np.fmin(errors, np.ravel(marginal.error))
        cdf_errors = np.broadcast_to(np.ravel(marginal.cdf_error), len(own))
        for i, numbers in enumerate(own[["mean", "sd", "lower", "upper"]].to_numpy()):

            def cdf(x: float, marginal: object = marginal, i: int = i) -> float:
                return np.ravel(marginal.cdf(x))[i]

            rows[name, i] = Row(*numbers, errors[i], moment_errors[i], cdf, cdf_errors[i])
    return Answer(rows, solution.log_evidence, solution.error, solution.is_proved, solution.method)


def faults(answer: Answer, truth: Truth, has_evidence: bool) -> list[dict]:
    """Every claim that is off by more than twice its stated error plus the oracle's own."""
    found = []
    for key, marginal in truth.marginals.items():
        where = f"{key[0]}[{key[1]}]"
        misses = _row_faults(answer.rows[key], marginal) if key in answer.rows else [("absent", "")]
        found += [{"kind": kind, "where": where, "detail": detail} for kind, detail in misses]
    given, true = answer.log_evidence, truth.log_evidence
    if given is None or not has_evidence:
        is_right = given is None and not has_evidence
    else:
        # The manual states no error for the evidence. It is held to that of the accurate rows.
        error = max((r.error for r in answer.rows.values() if r.error <= ACCURATE), default=np.inf)
        allowed = MARGIN * error + true.error + ROUNDING * abs(true.value)
        is_right = abs(given - true.value) <= allowed
    if not is_right:
        detail = f"{given} for {true.value if has_evidence else None}"
        found.append({"kind": "evidence", "where": "log_evidence", "detail": detail})
    return found


def _row_faults(row: Row, true: Marginal) -> Iterator[tuple[str, str]]:
    # Without an sd to measure in, half the interval stands in. Its ends are checked below.
    sd = (row.upper - row.lower) / 2
    if true.sd.exists is Exists.YES or (true.sd.exists is not Exists.NO and row.sd < np.inf):
        sd = row.sd if true.sd.exists is Exists.UNKNOWN else true.sd.value
    for kind, given, moment in ("mean", row.mean, true.mean), ("sd", row.sd, true.sd):
        size = abs(row.mean) if np.isfinite(row.mean) else 0.0
        yield from _moment_faults(kind, given, moment, row.moment_error, sd, ROUNDING * size)
    if true.cdf is None:
        return
    for end, level in LEVELS.items():
        x = getattr(row, end)
        if row.error < np.inf:
            slack = MARGIN * row.error * sd + ROUNDING * abs(x) + np.finfo(float).tiny
            (low, low_error), (high, high_error) = true.cdf(x - slack), true.cdf(x + slack)
            if not np.isfinite(x) or low - low_error > level or high + high_error < level:
                detail = f"{end} {x:.9g} ± {slack:.2g} spans the levels {low:.9g} to {high:.9g}"
                yield "quantile", detail
    # Off the middle, since a symmetric law's cdf is right there by luck, and an atom may lie there.
    x = row.lower + (row.upper - row.lower) / np.e
    if np.isfinite(x) and row.upper - row.lower > 1e-9 * (sd + abs(x)):
        given, (level, error) = row.cdf(x), true.cdf(x)
        if not abs(given - level) <= MARGIN * row.cdf_error + error + ROUNDING * (1 + abs(x) / sd):
            yield "cdf", f"{given:.9g} for {level:.9g} at {x:.9g}, stated {row.cdf_error:.2g}"


def _moment_faults(
    kind: str, given: float, true: Moment, error: float, sd: float, rounding: float
) -> Iterator[tuple[str, str]]:
    if true.exists is Exists.UNKNOWN or error == np.inf:
        return
    if true.exists is Exists.NO:
        if np.isfinite(given):
            yield "finiteness", f"{kind} {given:.9g}, where none exists"
    elif not np.isfinite(given):
        if true.exists is Exists.YES:
            yield "finiteness", f"{kind} {given} for {true.value:.9g}"
    elif not (miss := abs(given - true.value)) <= MARGIN * error * sd + true.error + rounding:
        yield kind, f"{given:.9g} for {true.value:.9g}: {miss / sd:.2g} sds, stated {error:.2g}"


def oracle_error(truth: Truth) -> float:
    """The largest of the oracle's errors, in sds or nats."""
    errors = [
        max(m.mean.error, m.sd.error) / m.sd.value
        for m in truth.marginals.values()
        if m.sd.exists is Exists.YES and m.sd.value > 0
    ]
    return float(max([truth.log_evidence.error, *errors]))


@contextmanager
def _timed(record: dict, name: str, limit: float) -> Iterator[None]:
    """Times in seconds of CPU, so that a busy machine changes no verdict."""

    def stop(*_: object) -> None:
        raise _OutOfTime

    previous, start = signal.signal(signal.SIGPROF, stop), time.process_time()
    signal.setitimer(signal.ITIMER_PROF, limit, 1.0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
        record[name] = round(record.get(name, 0) + time.process_time() - start, 3)


@contextmanager
def _as_oracle() -> Iterator[None]:
    """No compiling, and no warnings: overflow is usual at the far ends of a grid."""
    flags = pytensor.config.change_flags(cxx="", mode="FAST_COMPILE")
    with flags, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def prepare(seed: int, limit: float) -> tuple[Trial, pm.Model]:
    """The seed's model, with the oracle's answer or the reason why it has none."""
    record = {"seed": seed}
    with _as_oracle():
        with _timed(record, "build_seconds", 0):
            trial = Trial(generate(seed), record)
            model = trial.case.build()
        record |= {"family": trial.case.family, "rows": trial.case.rows}
        try:
            with _timed(record, "oracle_seconds", limit):
                trial.truth = trial.case.oracle(model)
        except (UnsettledError, _OutOfTime) as error:
            record["unsettled"] = str(error) or "out of time"
        else:
            moments = [x for m in trial.truth.marginals.values() for x in (m.mean, m.sd)]
            record["open_moments"] = sum(x.exists is Exists.UNKNOWN for x in moments)
            record["oracle_error"] = oracle_error(trial.truth)
    return trial, model


def run(seed: int, limit: float = 30.0) -> Trial:
    trial, model = prepare(seed, limit)
    record = trial.record
    try:
        with _timed(record, "solve_seconds", limit):
            trial.answer = answer = answer_of(model, seed)
    except eb.NotSolvableError as error:
        record |= {"outcome": "refused", "message": str(error)}
    except _OutOfTime:
        record["outcome"] = "stopped"
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(last.filename).name}:{last.lineno}"
        record |= {"outcome": "exception", "message": f"{error!r:.300} at {place}"}
    else:
        record |= {"outcome": "solved", "method": answer.method, "error": float(answer.error)}
        record["is_proved"] = bool(answer.is_proved)
        if trial.truth is not None:
            with _timed(record, "oracle_seconds", 0), _as_oracle():
                record["faults"] = faults(answer, trial.truth, trial.case.has_evidence)
    return trial

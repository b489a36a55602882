"""``solve`` on random models, each held to an oracle that shares no code with it.

    python benchmarks/generated.py FIRST END [--workers 2] [--limit 30] [--out FILE]
    python benchmarks/generated.py --show SEED

Each seed from FIRST up to END gives one model. A line of JSON for each is appended to FILE, and
seeds that it already holds are not run again. ``--show`` prints one model and both answers.
The exit status is 1 if an answer is wrong, or an exception strays, or over 5% are not solved.
"""

import argparse
import json
import os
import sys
import traceback
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

# Each worker has one core, and a library's idle threads would count against its time limit.
for _name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS":
    os.environ.setdefault(_name, "1")

import numpy as np  # noqa: E402
from generated_models import judge  # noqa: E402

KINDS = ["mean", "sd", "quantile", "cdf", "evidence", "finiteness"]
MOST_UNSOLVED = 0.05


def record_of(seed: int, limit: float) -> dict:
    try:
        return judge.run(seed, limit).record
    except Exception:
        # A fault of the generator or the oracle. It fails the run, but the other seeds go on.
        record = {"seed": seed, "family": judge.family_of(seed).__name__, "outcome": "broken"}
        return record | {
            "message": traceback.format_exc(-3),
            "solve_seconds": 0,
            "oracle_seconds": 0,
        }


def run_all(seeds: range, workers: int, limit: float, out: Path) -> list[dict]:
    old = map(json.loads, out.read_text().splitlines()) if out.exists() else []
    records = {record["seed"]: record for record in old if record["seed"] in seeds}
    if records:
        print(f"{len(records)} of these seeds are read from {out}, not run again.")
    with out.open("a") as file, ProcessPoolExecutor(workers) as pool:
        jobs = {pool.submit(record_of, s, limit): s for s in seeds if s not in records}
        try:
            for job in as_completed(jobs):
                records[jobs[job]] = job.result()
                print(json.dumps(job.result()), file=file, flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    return [records[seed] for seed in seeds]


def _kinds(record: dict) -> set[str]:
    return {fault["kind"] for fault in record.get("faults", [])}


def _cells(records: list[dict]) -> dict[str, object]:
    def count(outcome: str) -> int:
        return sum(record["outcome"] == outcome for record in records)

    solving = [record["solve_seconds"] for record in records]
    return {
        "models": len(records),
        "solved": count("solved"),
        "proved": sum(record.get("is_proved", False) for record in records),
        "refused": count("refused"),
        "stopped": count("stopped"),
        "exceptions": count("exception"),
        "wrong": sum(bool(_kinds(record)) for record in records),
        **{kind: sum(kind in _kinds(record) for record in records) for kind in KINDS},
        "not accurate": sum(record.get("error", 0) > judge.ACCURATE for record in records),
        "unsettled": sum("unsettled" in record for record in records),
        "median s": f"{np.median(solving):.2f}",
        "mean s": f"{np.mean(solving):.2f}",
        "most s": f"{max(solving):.1f}",
        "oracle s": f"{np.mean([record['oracle_seconds'] for record in records]):.2f}",
    }


def report(records: list[dict]) -> bool:
    """Prints the table and the seeds to look into, and says whether the run is clean."""
    families, seeds = defaultdict(list), defaultdict(list)
    for record in records:
        families[record["family"]].append(record)
        labels = {f"wrong {kind}" for kind in _kinds(record)} | {record["outcome"]} - {"solved"}
        labels |= {f"unsettled ({record['unsettled']})"} if "unsettled" in record else set()
        for label in labels:
            seeds[label].append(record["seed"])
    total = _cells(records)
    print(f"| family | {' | '.join(total)} |\n|---|{'--:|' * len(total)}")
    for name, members in [*sorted(families.items()), ("all", records)]:
        print(f"| {name} | {' | '.join(map(str, _cells(members).values()))} |")
    print("\nWrong is outside twice the stated error plus the oracle's own. Times are of CPU.")
    if errors := [record["oracle_error"] for record in records if "oracle_error" in record]:
        middle, high = np.quantile(errors, [0.5, 0.99])
        print(f"The oracle's error has the median {middle:.1g}, and 99% are below {high:.1g}.")
    left = sum(record.get("open_moments", 0) > 0 for record in records)
    print(f"Besides the unsettled models, {left} have a moment that the oracle left open.\n")
    for label, members in sorted(seeds.items()):
        print(f"{label}: {' '.join(map(str, members))}")
    unsolved = total["refused"] + total["stopped"]
    if "broken" in seeds:
        return False
    return (
        not total["wrong"] and not total["exceptions"] and unsolved <= MOST_UNSOLVED * len(records)
    )


def show(seed: int, limit: float) -> None:
    trial = judge.run(seed, limit)
    print(trial.case.source(), end="\n\n")
    rows = trial.answer.rows if trial.answer else {}
    for key, true in trial.truth.marginals.items() if trial.truth else ():
        print(f"{key[0]}[{key[1]}]")
        for name, moment in ("mean", true.mean), ("sd", true.sd):
            given = getattr(rows.get(key), name, np.nan)
            oracle = f"{moment.value:.10g} ± {moment.error:.1g} ({moment.exists.value})"
            print(f"  {name:5} solve {given:<18.10g} oracle {oracle}")
        if row := rows.get(key):
            for end in judge.LEVELS if true.cdf else ():
                with np.errstate(all="ignore"):
                    level, error = true.cdf(x := getattr(row, end))
                print(f"  {end:5} solve {x:<18.10g} oracle's cdf there {level:.10g} ± {error:.1g}")
            print(f"  stated error {row.error:.2g}; of the moments {row.moment_error:.2g}")
    if trial.answer and trial.truth:
        true = trial.truth.log_evidence
        print(
            f"log evidence: solve {trial.answer.log_evidence}, oracle {true.value} ± {true.error}"
        )
    print(json.dumps(trial.record, indent=1, ensure_ascii=False))


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("seeds", type=int, nargs="*")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--limit", type=float, default=30.0, help="seconds of CPU for one solve")
    parser.add_argument("--out", type=Path, default=Path("generated.jsonl"))
    parser.add_argument("--show", type=int, nargs="+", metavar="SEED")
    options = parser.parse_args()
    if options.show:
        for seed in options.show:
            show(seed, options.limit)
        return 0
    if len(options.seeds) != 2 or not (seeds := range(*options.seeds)):
        parser.error("give FIRST and a larger END, or --show")
    return int(not report(run_all(seeds, options.workers, options.limit, options.out)))


if __name__ == "__main__":
    sys.exit(main())

"""Many seeded histories on every core: `python -m tests.simulation.soak [COUNT [FIRST_SEED]]`."""

import gc
import logging
import os
import re
import sys
import time
import traceback
from collections import Counter, defaultdict
from multiprocessing import Pool

from tests.simulation.history import History

BATCH = 25


def play(seeds):
    """What the histories came to, and the seeds of each kind of failure."""
    figures, failures = Counter(), defaultdict(list)
    for seed in seeds:
        history = History.of(seed)
        figures["histories"] += 1
        figures[f"histories with {history.shape['slots']} slots"] += 1
        try:
            figures += measure(history.play())
        except AssertionError as error:
            failures[_kind(error)].append(seed)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            failures[f"{error!r} in {place.name}"].append(seed)
    return figures, failures


def _kind(error):
    first = str(error).partition("\n")[0] or traceback.extract_tb(error.__traceback__)[-1].line
    return re.sub(r"\b(i|vol)-\w+|\b[0-9a-f]{12,16}\b|\[.*\]|(?<=slot )\w\b", "*", first)


def measure(world):
    lineages = world.promises.lineages.values()
    steps = Counter(f"steps: {name}" for name in world.steps())
    holds = Counter(f"holds: {entry.code}" for entry in world.entries("hold"))
    totals = {
        "passes of repair": world.passes,
        "calls struck by a fault": world.faults.struck,
        "writes acknowledged": sum(len(each.acknowledged) + each.forgiven for each in lineages),
        "writes given up by a recovery": sum(each.forgiven for each in lineages),
        "restores": sum(each.restores for each in lineages),
    }
    return steps + holds + Counter(totals)


def _prepare():
    logging.disable(logging.WARNING)
    gc.freeze()
    gc.set_threshold(50_000)


def main(count=100_000, first=0):
    began, figures, failures = time.monotonic(), Counter(), defaultdict(list)
    batches = [
        range(at, min(at + BATCH, first + count)) for at in range(first, first + count, BATCH)
    ]
    with Pool(len(os.sched_getaffinity(0)), _prepare) as pool:
        for done, (more, failed) in enumerate(pool.imap_unordered(play, batches), 1):
            figures += more
            for kind, seeds in failed.items():
                failures[kind] += seeds
                print(f"seed {seeds[0]} fails: {kind}", flush=True)
            if done % 200 == 0:
                print(f"{figures['histories']} histories, {_total(failures)} failed", flush=True)
    for name, value in sorted(figures.items()):
        print(f"{value:>10,}  {name}")
    print(f"{_total(failures):>10,}  histories failed")
    print(f"{time.monotonic() - began:>10,.0f}  seconds")
    for kind, seeds in sorted(failures.items(), key=lambda item: -len(item[1])):
        print(f"FAILED {len(seeds)}: {kind}; seeds {' '.join(map(str, sorted(seeds)[:8]))}")
    if failures:
        print("Replay one with: python -m tests.simulation.history SEED")
    return bool(failures)


def _total(failures):
    return sum(map(len, failures.values()))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

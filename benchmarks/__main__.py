"""Run the benchmarks that are named, or all; print the table and write bench.json."""

import argparse
import importlib
import json
import os
import platform
import sys
from pathlib import Path

import benchmarks.figures
from benchmarks.figures import Figure, long_runs
from requorum_sandbox import namespaces

# Those that leave this process large and the disk busy go last.
NAMES = (
    "repair", "cold", "probes", "sweep", "boot", "fleet", "kubeadm", "continuous", "snapshot",
    "replay", "sizes",
)  # fmt: skip
_ON_REQUEST = ("largest",)


def main() -> None:
    known = (*NAMES, *_ON_REQUEST)
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument(
        "--runs", type=int, default=long_runs(), help="of the long parts (default: %(default)s)"
    )
    parser.add_argument("--trace", action="store_true", help="show each repair's steps in time")
    arguments = parser.parse_args()
    names = arguments.names or NAMES
    if unknown := set(names) - set(known):
        parser.error(f"there is no benchmark {min(unknown)}; choose from {', '.join(known)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    benchmarks.figures.LONG_RUNS = arguments.runs
    os.environ.update(PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION="python", GRPC_VERBOSITY="NONE")
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    namespaces.isolate()
    # Only now, as etcd3 and gRPC read those variables when they are loaded.
    from benchmarks import trace

    trace.is_on = arguments.trace
    figures: list[Figure] = []
    for name in names:
        print(f"measuring {name}...", file=sys.stderr, flush=True)
        for figure in importlib.import_module(f"benchmarks.{name}").measure():
            print(" ", json.dumps(figure.as_json()), file=sys.stderr, flush=True)
            figures.append(figure)
    print(f"{os.cpu_count()} cores, {platform.machine()}, {platform.system()}\n")
    print(_table(figures))
    Path("bench.json").write_text(json.dumps([f.as_json() for f in figures], indent=2) + "\n")


def _table(figures: list[Figure]) -> str:
    def shown(number: float | None, unit: str) -> str:
        return "" if number is None else f"{number:.{3 if number < 1000 else 6}g} {unit}".strip()

    rows = [("What", "Value", "Baseline", "Ratio", "Target", "Met")]
    for f in figures:
        numbers = shown(f.value, f.unit), shown(f.baseline, f.unit), shown(f.ratio, "")
        rows.append((f.name, *numbers, f.target, {True: "yes", False: "NO", None: ""}[f.met]))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [[cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in rows]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    main()

"""A measured value, its baseline and its target."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

RUNS = 5
# Of what takes a minute or more each time. `--runs` sets it.
LONG_RUNS = 3


def long_runs() -> int:
    return LONG_RUNS


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    value: float
    baseline: float | None
    target: str
    # None without a target.
    met: bool | None

    @property
    def ratio(self) -> float | None:
        return self.value / self.baseline if self.baseline else None

    def but(self, *, target: str, met: bool) -> "Figure":
        return replace(self, target=target, met=met)

    def as_json(self) -> dict[str, Any]:
        def rounded(number: float | None) -> float | None:
            return None if number is None else round(number, 3)

        return {
            "name": f"{self.name} ({self.unit})",
            "value": rounded(self.value),
            "baseline": rounded(self.baseline),
            "ratio": rounded(self.ratio),
            "target": self.target,
            "met": self.met,
        }


def compared(
    name: str, unit: str, values: Iterable[float], baselines: Iterable[float], most: float
) -> Figure:
    value, baseline = median(values), median(baselines)
    return Figure(name, unit, value, baseline, f"at most {most:g}x", value <= most * baseline)


def stated(name: str, unit: str, values: Iterable[float], baselines: Iterable[float]) -> Figure:
    return Figure(name, unit, median(values), median(baselines), "", None)


def noted(name: str, unit: str, values: Iterable[float]) -> Figure:
    return Figure(name, unit, median(values), None, "", None)


def bounded(name: str, unit: str, values: Iterable[float], most: float) -> Figure:
    value = median(values)
    return Figure(name, unit, value, None, f"at most {most:g}", value <= most)

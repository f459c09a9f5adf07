"""A measured value, its baseline and its target."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median
from typing import Any

RUNS = 5


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    value: float
    baseline: float | None
    target: str
    met: bool

    @property
    def ratio(self) -> float | None:
        return self.value / self.baseline if self.baseline else None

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


def bounded(name: str, unit: str, values: Iterable[float], most: float) -> Figure:
    value = median(values)
    return Figure(name, unit, value, None, f"at most {most:g}", value <= most)

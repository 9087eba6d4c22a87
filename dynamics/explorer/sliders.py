"""The sliders: their first values, their ranges and their stops."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.widgets import Slider

from dynamics.figures.style import BLUE
from symbolic.formulas.names import name_of, substitute
from symbolic.formulas.numbers import exact, floats

_STOPS = 201
_REACH = 30  # Δt's slider goes this far either way from a gentle step, as a factor
_LOGARITHMIC = 100  # the ratio of a range's ends from which its stops are in equal ratios

Range = tuple[float, float]


def number(value: Any, name: str) -> float:
    array = floats(value, name)
    if array.ndim or (name == "dt" and array <= 0):
        raise ValueError(f"{name} is {value}; give one {'positive ' * (name == 'dt')}number to start from.")
    return float(array)


def read_range(given: Any, name: str) -> Range:
    ends = floats(given, f"The range of {name}")
    if ends.shape != (2,) or ends[0] >= ends[1] or (name == "dt" and ends[0] <= 0):
        raise ValueError(f"The range of {name} is {given}; give (low, high) with {'0 < ' * (name == 'dt')}low < high.")
    return float(ends[0]), float(ends[1])


def step_range(dt: float, gentle: float, methods: Sequence[Any]) -> Range:
    """It also reaches past the step of each method that has one of its own, as Newton's does."""
    natural = max(getattr(method, "natural_dt", None) or 0 for method in methods)
    return min(dt, gentle) / _REACH, max(3 * dt, gentle * _REACH, 2.5 * natural)


def parameter(name: str, value: Any, ends: Range | None, methods: Sequence[Any]) -> tuple[float, Range]:
    """The first value and the range. Unless it is given, a range crosses zero where the methods allow that."""
    rules = [x for method in methods for x in getattr(method, "assumptions", ())]
    rules = [x for x in rules if list(map(name_of, x.free_symbols)) == [name]]

    def allowed(x: float) -> bool:
        return all(substitute(rule, {name: exact(x)}).is_positive for rule in rules)

    if value is None:
        value = (ends[0] + ends[1]) / 2 if ends else 0.5 if rules else 1
    value = number(value, name)
    if ends is None:
        around = value + 2 * (abs(value) or 0.5) * np.linspace(-1, 1, _STOPS)
        inside = [x for x in around.round(12 - int(np.log10(np.ptp(around)))).tolist() if allowed(x)] or [value]
        ends = inside[0], inside[-1]
    if (rules and not (allowed(value) or value == 0)) or ends[0] == ends[1]:
        raise ValueError(f"The method does not allow {name} = {value:g}; give a value in the setting's range.")
    return value, ends


def slider(ax: Axes, name: str, value: float, ends: Range) -> Slider:
    """Its stops are round numbers, and include the first value and zero."""
    low, high = (float(f"{end:.12g}") for end in ends)
    low, high = min(low, value), max(high, value)
    logarithmic = low > 0 and high / low >= _LOGARITHMIC
    if logarithmic:
        stops = [float(f"{x:.3g}") for x in np.geomspace(low, high, _STOPS)]
    else:
        stops = np.linspace(low, high, _STOPS).round(3 - int(np.floor(np.log10(high - low)))).tolist()
    inside = sorted({x for x in (*stops, low, high, value, 0.0) if low <= x <= high})
    label = "Δt" if name == "dt" else name
    made = Slider(ax, label, low, high, valinit=value, valstep=inside, valfmt="%.6g", color=BLUE, initcolor="none")
    made.label.set_parse_math(False)
    ax.set_xscale("log" if logarithmic else "linear")
    return made


def moving_parts(sliders: Mapping[str, Slider]) -> list[Artist]:
    return [part for x in sliders.values() for part in (x.poly, *x.ax.lines, x.valtext)]

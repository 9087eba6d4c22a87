"""Stability over a plane: that of Δt times the flow's eigenvalue, or that of Δt and one setting."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided
from dynamics.bounds.analysis import stability
from dynamics.bounds.full_batch import FullBatch
from dynamics.bounds.modes import mode_of
from dynamics.results import Result, show
from dynamics.training import Training
from integrators.contract import label
from symbolic.formulas.names import by_name, name_of
from symbolic.formulas.numbers import Floats, exact, floats
from symbolic.loss import Params

_POINTS = 301


@dataclass(frozen=True, repr=False, eq=False)
class StabilityRegion(Result):
    """`radius[j, i]` is the largest multiplier's size at z = real[i] + 1j·imaginary[j], where z = -Δt·λ."""

    method: str
    real: Floats
    imaginary: Floats
    radius: Floats
    spectrum: Floats  # the problem's own values of z
    dt: float

    def __str__(self) -> str:
        return f"The stability region of {self.method}, with z = -Δt·λ at Δt = {show(self.dt)}: {show(self.spectrum)}"


@dataclass(frozen=True, repr=False, eq=False)
class StabilityMap(Result):
    """`radius[j, i]` is the largest multiplier's size at `values[i]` of the parameter and at `dt[j]`."""

    method: str
    name: str
    values: Floats
    dt: Floats
    radius: Floats

    @property
    def fastest(self) -> tuple[float, float, float]:
        """The grid's best value of the parameter, its Δt, and the factor by which the error shrinks each step there."""
        j, i = np.unravel_index(np.argmin(self.radius), self.radius.shape)
        return float(self.values[i]), float(self.dt[j]), float(self.radius[j, i])

    def __str__(self) -> str:
        value, step, rate = self.fastest
        if rate >= 1:
            return f"{self.method} is unstable over all of this plane of Δt and {self.name}."
        return (
            f"{self.method} is fastest near {self.name} = {value:.2g}, Δt = {step:.2g}, "
            f"where the error shrinks by a factor of {rate:.2g} a step."
        )


def _full_batch(training: Training, at: Any, params: Params) -> tuple[Any, FullBatch]:
    result = stability(training, at, params=params)
    if not isinstance(result.linear, FullBatch) or not result.linear.across:
        raise ValueError(f"{result.headline} from a full-batch Hessian; choose another method or point.")
    return result, result.linear


def stability_region(training: Training, at: Any, dt: float, *, params: Params = None) -> StabilityRegion:
    """The z in the complex plane for which the method damps dw/dt = (z/Δt)·w, and the Hessian's spectrum among them."""
    values = {name: exact(x) for name, x in by_name(params, training.parameters, complete=True).items()}
    _, linear = _full_batch(training, at, params)
    try:
        mode = mode_of(getattr(training.method, "fixed", training.method), 1, values)
        if not mode.scales:
            raise Undecided("its step does not depend on Δt·λ alone")
        ends = [float(high) for case in mode.stable_steps for _, high in case.spans[:1] if high != sympy.oo]
    except Undecided as why:
        raise ValueError(
            f"{label(training.method)} has no stability region because {why}; use stability_map."
        ) from None
    spectrum = -float(floats(dt, "dt")) * np.array([float(d.sign * d.size) for d in linear.directions])
    reach = 1.15 * max(*(ends or [4.0]), -spectrum.min())
    real = np.linspace(-reach, max(0.3 * reach if ends else reach, 1.15 * spectrum.max()), _POINTS)
    imaginary = np.linspace(-reach, reach, _POINTS) * (1 if reach < 10 else 0.3)
    return StabilityRegion(
        label(training.method), real, imaginary, mode.radius(1.0, -(real + 1j * imaginary[:, None])), spectrum, dt
    )


def stability_map(
    training: Training, at: Any, name: Any, values: tuple[float, float] = (0, 0.99), *, params: Params = None
) -> StabilityMap:
    """The rate of convergence over Δt and one symbolic setting or parameter, such as the momentum."""
    by_name({name: None, **(params or {})}, training.parameters, complete=True)
    result, linear = _full_batch(training, at, params)
    [symbol] = [x for x in result.parameters if name_of(x) == name_of(name)]
    low, high = floats(values, "the range")
    grid = np.linspace(low, high, _POINTS)
    bounds = [result.max_dt.subs(symbol, x) for x in grid[::10]] if result.max_dt is not None else []
    top = max((float(bound) for bound in bounds if bound.is_positive and bound.is_finite), default=4.0)
    steps = np.linspace(0, 1.15 * top, _POINTS + 1)[1:]
    radius = linear.radius(steps[:, None], {name_of(symbol): grid})
    return StabilityMap(result.method, symbol.name, grid, steps, radius)

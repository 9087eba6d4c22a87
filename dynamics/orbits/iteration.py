"""A training's step as a map of the weights and the method's state, with its Jacobian."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dynamics.orbits.riders import WithTangents
from dynamics.runs.plans import make_plan
from dynamics.runs.runner import Flight, Runner
from dynamics.training import Training
from symbolic.formulas.names import name_of
from symbolic.formulas.numbers import Floats
from symbolic.loss import Params

MAX_SIZE = 100  # weights and state


class StepMap:
    """Points are rows. A run that breaks down gives NaN. `values` sets `dt` and parameters for one call."""

    def __init__(self, training: Training, dt: float, params: Params) -> None:
        self.weights = training.loss.size
        plan = make_plan(training, np.zeros(self.weights), dt, 1, None, None, 0, params)
        self.values = {"dt": float(plan.dt)} | {name: float(value) for name, value in plan.params.items()}
        self.plain = Runner(training, plan)
        self.size = self.first_points(np.zeros((1, self.weights))).shape[1]
        if self.size > MAX_SIZE:
            raise ValueError(f"Orbits are found for up to {MAX_SIZE} weights and states, not {self.size}; use fewer.")
        self.carrying = Runner(replace(training, method=WithTangents(training.method, None)), plan)

    def _flight(self, runner: Runner, points: Floats, values: Mapping[Any, Any] | None) -> Flight:
        known = self.values | {name_of(name): value for name, value in (values or {}).items()}
        return Flight(runner, points[:, : self.weights], known.pop("dt"), known)

    def first_points(self, w: Floats, values: Mapping[Any, Any] | None = None) -> Floats:
        return self._flight(self.plain, w, values).points

    def _run(self, runner: Runner, points: Floats, steps: int, values: Mapping[Any, Any] | None) -> Floats:
        flight = self._flight(runner, points, values)
        flight.points[:, : self.size] = points
        flight.advance(steps)
        return np.where(flight.healthy[:, None], flight.points, np.nan)

    def images(self, points: Floats, steps: int, values: Mapping[Any, Any] | None = None) -> Floats:
        return self._run(self.plain, points, steps, values)

    def linearised(self, points: Floats, steps: int, values: Mapping[Any, Any] | None = None) -> tuple[Floats, Floats]:
        """The images, and the exact Jacobian of each."""
        ends, size = self._run(self.carrying, points, steps, values), self.size
        return ends[:, :size], ends[:, size : size + size**2].reshape(-1, size, size).swapaxes(1, 2)

    def orbit(self, point: Floats, period: int, values: Mapping[Any, Any] | None = None) -> Floats:
        """The point and its next images, `period` in all."""
        flight = self._flight(self.plain, point[None], values)
        flight.points[:], points = point, [point]
        for step in range(1, period):
            flight.advance(step)
            points.append(flight.points[0].copy())
        return np.array(points)

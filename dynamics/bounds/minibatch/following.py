"""The periodic orbit of cyclic training where the step is not affine: Newton's method on the epoch map itself."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy

from dynamics.runs.plans import make_plan
from dynamics.runs.runner import Runner
from dynamics.training import Training
from symbolic.formulas.numbers import Floats

_NUDGE = 1e-6
_NEWTON_STEPS = 25


class FollowedEpoch:
    """Each orbit is found from the one at the nearest smaller Δt, so that one branch is followed."""

    def __init__(self, training: Training, w: Floats, settings: Mapping[str, sympy.Expr], period: int) -> None:
        self.runner = Runner(training, make_plan(training, w, 1, period, None, None, 0, settings))
        self.w, self.period = w, period
        self.found: dict[float, Floats] = {}

    def _guess(self, dt: float) -> Floats:
        below = [known for known in self.found if known <= dt]
        return self.found[max(below)] if below else self.runner.first_point(self.w, dt)

    def matrix(self, dt: float) -> Any:
        """The epoch map's Jacobian on its orbit, by central differences; NaN where the orbit is lost."""
        x = self._guess(dt)
        for _ in range(_NEWTON_STEPS):
            scale = np.maximum(abs(x), 1)
            nudges = np.diag(_NUDGE * scale)
            image, *moved = self.runner.images(np.vstack([x, x + nudges, x - nudges]), dt, self.period)
            jacobian = (np.array(moved[: len(x)]) - moved[len(x) :]).T / (2 * _NUDGE * scale)
            if not np.isfinite(jacobian).all():
                break
            correction = np.linalg.lstsq(np.eye(len(x)) - jacobian, image - x, rcond=1e-9)[0]
            if abs(correction / scale)[: len(self.w)].max() > 0.5:  # it would land on another branch
                break
            x = x + correction
            if abs(correction / scale).max() < 1e-10 and abs((image - x) / scale).max() < 1e-9:
                self.found[dt] = x
                return jacobian
        return np.full((len(x), len(x)), np.nan)

    def orbit(self, dt: float) -> Floats:
        """The offsets from the point, just before each step."""
        if np.isnan(self.matrix(dt)).any():
            raise ValueError(f"No periodic orbit was found at Δt = {dt:g}; try a smaller step.")
        points = [self.found[dt][None]]
        for step in range(self.period - 1):
            points.append(self.runner.images(points[-1], dt, 1, first=step))
        return np.vstack(points)[:, : len(self.w)] - self.w

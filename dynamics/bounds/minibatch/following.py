"""The periodic orbit of cyclic training where the step is not affine: Newton's method on the epoch map itself."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy

from dynamics.orbits.iteration import StepMap
from dynamics.training import Training
from symbolic.formulas.numbers import Floats

_NEWTON_STEPS = 25


class FollowedEpoch:
    """Each orbit is found from the one at the nearest smaller Δt, so that one branch is followed."""

    def __init__(self, training: Training, w: Floats, settings: Mapping[str, sympy.Expr], period: int) -> None:
        self.step = StepMap(training, 1, settings)
        self.w, self.period = w, period
        self.found: dict[float, Floats] = {}

    def _guess(self, dt: float) -> Floats:
        below = [known for known in self.found if known <= dt]
        return self.found[max(below)] if below else self.step.first_points(self.w[None], {"dt": dt})[0]

    def matrix(self, dt: float) -> Any:
        """The epoch map's Jacobian on its orbit; NaN where the orbit is lost."""
        x = self._guess(dt)
        for _ in range(_NEWTON_STEPS):
            scale = np.maximum(abs(x), 1)
            [image], [jacobian] = self.step.linearised(x[None], self.period, {"dt": dt})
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
        return self.step.orbit(self.found[dt], self.period, {"dt": dt})[:, : len(self.w)] - self.w

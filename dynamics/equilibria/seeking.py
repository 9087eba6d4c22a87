"""Compiled runs that come to rest on fixed points."""

from typing import Any

import numpy as np
import sympy

from dynamics.runs.many import Sweep, sweep
from dynamics.training import Training
from integrators import Euler, Newton, schedules
from symbolic import Loss
from symbolic.formulas.numbers import Floats
from symbolic.loss import Params

_NEWTON_STEPS = 120
_FIRST_STEP = sympy.Symbol("first step", positive=True)  # no formula can hold this name


def newton_runs(loss: Loss, starts: Floats, **options: Any) -> list[Sweep]:
    """Downhill for the minima, and plain for all kinds."""
    trainings = (Training(loss, Newton(descend)) for descend in (True, False))
    return [sweep(training, starts, 1, steps=_NEWTON_STEPS, tol=1e-11, **options) for training in trainings]


def dying_runs(loss: Loss, starts: Floats, steps: int, params: Params = None, **options: Any) -> Sweep:
    """Newton's method jams at a kink, but gradient descent with a dying step comes to rest on one."""
    curvature = max(np.nan_to_num(loss.eigenvalues_at(starts[:8], params)).max(), 1)
    dying = schedules.exponential(_FIRST_STEP, 1e-12 ** (1 / steps))
    params = {**(params or {}), _FIRST_STEP.name: 1 / curvature}
    return sweep(Training(loss, Euler()), starts, dying, steps=steps, params=params, **options)

"""The true flow, which every method that integrates it is measured against."""

from typing import Any

import numpy as np

from dynamics.runs.many import sweep
from dynamics.runs.outcomes import Outcome
from dynamics.runs.programs import compiles
from dynamics.runs.single import Run, simulate
from dynamics.training import Training
from integrators import AdaptiveSDIRK, DormandPrince
from symbolic import Loss
from symbolic.formulas.numbers import Floats

_WORK = 2e8  # steps times rows times weights, for one run


def _budget(loss: Loss) -> int:
    return int(np.clip(_WORK / (loss.size * loss.objective.rows), 500, 100_000))


def flow_ends(loss: Loss, starts: Floats, time: float) -> Floats:
    """The weights at `time` from each start; NaN where the flow could not be followed, as along a kink."""
    ends, lost = np.full(starts.shape, np.nan), np.ones(len(starts), dtype=bool)
    attempts = [(DormandPrince(1e-13), _budget(loss)), (AdaptiveSDIRK(1e-10), _budget(loss) // 20)]
    for method, steps in attempts if compiles(loss) else [(DormandPrince(1e-8, 1e-10), _budget(loss))]:
        runs = sweep(Training(loss, method), starts[lost], time=time, steps=steps)
        arrived = (runs.time == time) & (runs.outcome != Outcome.FAILED)
        ends[np.flatnonzero(lost)[arrived]] = runs.weights[arrived]
        lost = np.isnan(ends[:, 0])
        if not lost.any() or loss.has_kinks:  # the second method is for stiffness
            break
    return ends


def flow_path(loss: Loss, start: Any, time: float) -> Run:
    """With steps short enough to draw."""
    return simulate(
        Training(loss, DormandPrince(1e-11) if compiles(loss) else DormandPrince(1e-5, 1e-7)),
        start,
        time=time,
        steps=_budget(loss),
    )

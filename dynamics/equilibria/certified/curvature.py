"""A step that is safe everywhere in a box, from a bound on the curvature there."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dynamics.algebra.budget import Deadline, Undecided, within
from dynamics.equilibria.boxes import Box, read_box, show_box
from dynamics.equilibria.certified.enclosures import Enclosures, halves, joined
from dynamics.results import Evidence, Result, paragraph, show
from symbolic import Loss
from symbolic.formulas.names import by_name
from symbolic.loss import Params
from symbolic.readings.intervals import Interval

_CLOSE = 0.005  # the bound is refined until it is this close to a curvature that is reached
_BATCH = 1_024


@dataclass(frozen=True, repr=False)
class SafeStep(Result):
    """No eigenvalue of the Hessian in `box` is above `sharpness`; one as large as `reached` was seen."""

    box: Box
    sharpness: float
    reached: float
    evidence: Evidence = Evidence.CERTIFIED

    @property
    def max_dt(self) -> float:
        """Below this, an Euler step that begins and ends in the box cannot raise the loss."""
        return 2 / self.sharpness if self.sharpness > 0 else math.inf

    def __str__(self) -> str:
        if math.isinf(self.sharpness):
            return f"No bound on the curvature was found in the box {show_box(self.box)}."
        steps = "at any Δt" if math.isinf(self.max_dt) else f"for Δt < {show(self.max_dt)}"
        return paragraph(
            f"While a run stays in the box {show_box(self.box)}, Euler cannot raise the loss {steps}. "
            f"The sharpness there is proved to be at most {show(self.sharpness)}, and reaches {show(self.reached)}."
        )


def safe_step(loss: Loss, box: Any, *, params: Params = None, seconds: float = 5.0) -> SafeStep:
    """A certified bound on the curvature over a box. It holds whenever the work stops, and tightens with `seconds`."""
    loss = loss.subs(by_name(params, loss.parameters, complete=True))
    limits = read_box(box, loss.size)
    if limits is None:
        raise ValueError("A safe step holds in a box; give one, such as (-3, 3).")
    deadline = Deadline(seconds)
    try:
        enclosures = within(max(seconds, 5), lambda: Enclosures(loss))
        boxes = Interval(*np.transpose(limits)[:, None])
        # Many of these samples lie on the box's faces, where the curvature is often greatest.
        parts_along = np.random.default_rng(0).uniform(-0.5, 1.5, (_BATCH, loss.size)).clip(0, 1)
        bounds, reached = (
            _ceilings(enclosures, boxes),
            _sharpest(loss, boxes.low + parts_along * (boxes.high - boxes.low)),
        )
        while True:
            order = np.argsort(-bounds)
            worst, rest = order[:_BATCH], order[_BATCH:]
            reached = max(reached, _sharpest(loss, boxes.middle[worst]))
            if bounds.max() <= max(reached * (1 + _CLOSE), 0) or deadline.passed:
                return SafeStep(limits, _rounded_up(bounds.max()), float(reached))
            parts = halves(boxes[worst], (boxes.high - boxes.low)[worst])
            boxes, bounds = joined([boxes[rest], parts]), np.append(bounds[rest], _ceilings(enclosures, parts))
            boxes, bounds = boxes[bounds >= min(reached, bounds.max())], bounds[bounds >= min(reached, bounds.max())]
    except Undecided as why:
        raise ValueError(f"The curvature cannot be bounded because {why}; use a smooth, smaller loss.") from None


def _sharpest(loss: Loss, points: Any) -> float:
    return float(np.fmax.reduce(loss.eigenvalues_at(points)[:, -1], initial=-math.inf))


def _ceilings(enclosures: Enclosures, boxes: Interval) -> Any:
    """Weyl's inequality: the top eigenvalue of the middle matrix, plus that of the radii."""
    bounded = enclosures.over(boxes)
    hessian = bounded.hessian
    known = ~bounded.singular & (abs(hessian.magnitude.high) < 1e150).all(axis=(1, 2))
    low, high = (np.where(known[:, None, None], end, 0) for end in (hessian.low, hessian.high))
    top = np.linalg.eigvalsh((low + high) / 2)[:, -1] + np.linalg.eigvalsh((high - low) / 2)[:, -1]
    rounding = 1e-12 * (abs(low) + abs(high)).sum(axis=(1, 2))  # far above a symmetric eigensolver's error
    return np.where(known, top + rounding, np.inf)


def _rounded_up(bound: float) -> float:
    """To four digits, so that the printed bound and the step made from it are safe as they stand."""
    if not 0 < bound < math.inf:
        return float(bound)
    unit = 10.0 ** (math.floor(math.log10(bound)) - 3)
    return float(f"{math.ceil(bound / unit + 0.1) * unit:.4g}")

"""Every fixed point in a box, by branch and bound.

A box is discarded if the gradient cannot vanish in it. Krawczyk's operator K(X) = m - Y·∇U(m) + (I - Y·H(X))·(X - m)
holds every fixed point in X, and if it lies strictly inside X there is exactly one. Other boxes are cut in two.
"""

from collections import deque
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dynamics.algebra.budget import Deadline
from dynamics.equilibria.boxes import Box
from dynamics.equilibria.certified.enclosures import Bounded, Enclosures, halves, joined
from dynamics.equilibria.local.numerical import regular_point
from dynamics.equilibria.points import FixedPoint
from dynamics.results import Evidence
from symbolic import Loss
from symbolic.formulas.numbers import Floats
from symbolic.readings.intervals import Interval

MAX_POINTS = 5_000
_BATCH = 4_096
_MAX_WAITING = 3_000_000
_NARROWEST = 1e-8  # relative; a box this small that is still open holds a degenerate point or a singularity
_HULLS_A_SIDE = 4


class Proof(NamedTuple):
    points: list[FixedPoint]
    undecided: tuple[Box, ...]


def _krawczyk(loss: Enclosures, boxes: Interval, bounded: Bounded) -> Interval:
    middle, size = boxes.middle, boxes.low.shape[1]
    curvature = np.nan_to_num(bounded.hessian.middle, posinf=0, neginf=0)
    curvature[~(abs(np.linalg.slogdet(curvature)[1]) < np.inf)] = np.eye(size)
    inverse = Interval(np.nan_to_num(np.linalg.inv(curvature), posinf=0, neginf=0))  # any matrix would be valid
    at_middle, offsets = loss.gradient_over(Interval(middle)), boxes - middle
    residual = np.eye(size) - (inverse[..., None] * bounded.hessian[:, None]).sum(axis=2)
    image: Interval = middle - (inverse * at_middle[:, None]).sum(axis=2) + (residual * offsets[:, None]).sum(axis=2)
    # The mean-value form can exclude a box even where the Hessian is nearly singular.
    empty = ~(at_middle + (bounded.hessian * offsets[:, None]).sum(axis=2)).holds_zero.all(axis=1)
    image.low[empty], image.high[empty] = np.inf, np.inf
    image.low[bounded.singular], image.high[bounded.singular] = -np.inf, np.inf
    return image


def _inside(inner: Interval, outer: Interval) -> Any:
    return ((inner.low > outer.low) & (inner.high < outer.high)).all(axis=-1)


def _meet(a: Interval, b: Interval) -> Interval:
    return Interval(np.maximum(a.low, b.low), np.minimum(a.high, b.high))


def _is_box(boxes: Interval) -> Any:
    return (boxes.low <= boxes.high).all(axis=-1)


def _points(loss: Loss, enclosures: Enclosures, unique: Interval) -> list[tuple[FixedPoint, Interval]]:
    """The one point of each box, with its tight enclosure. Boxes overlap, so repeats are dropped."""
    tight = unique
    for _ in range(60):
        before = (tight.high - tight.low).sum(axis=1)
        tight = _meet(tight, _krawczyk(enclosures, tight, enclosures.over(tight)))
        if ((tight.high - tight.low).sum(axis=1) > 0.99 * before).all():
            break
    kept: list[int] = []
    for index in range(len(tight.low)):
        if not (_inside(tight[index], unique[kept]) | _inside(tight[kept], unique[index])).any():
            kept.append(index)
    found = []
    for box in (tight[index] for index in kept):
        point = regular_point(loss, np.where(box.holds_zero, 0.0, box.middle))
        radius = float((box - np.array(point.weights)).magnitude.high.max())
        found.append((replace(point, evidence=Evidence.CERTIFIED, radius=radius), box))
    return found


def certify(loss: Loss, enclosures: Enclosures, point: FixedPoint) -> FixedPoint:
    """The point as certified, if a small box around it can be shown to hold exactly one."""
    w = np.array(point.weights, dtype=float)
    radii = np.array([1e-6, 1e-9, 1e-12])[:, None] * np.maximum(abs(w), 1e-3)
    boxes = Interval(w - radii, w + radii)
    with np.errstate(all="ignore"):
        proved = _inside(_krawczyk(enclosures, boxes, enclosures.over(boxes)), boxes)
        return _points(loss, enclosures, boxes[proved][:1])[0][0] if proved.any() else point


def prove(loss: Loss, enclosures: Enclosures, box: Box, seconds: float) -> Proof:
    """What is still open when the time is up comes back as undecided."""
    deadline = Deadline(seconds)
    whole = Interval(*np.transpose(box)[:, None])
    waiting, unique, stuck = deque([whole]), [whole[:0]], [whole[:0]]
    with np.errstate(all="ignore"):
        while (
            waiting
            and not deadline.passed
            and sum(len(part.low) for part in waiting) < _MAX_WAITING
            and sum(len(part.low) for part in unique) < MAX_POINTS
        ):
            batch = [waiting.popleft()]
            while waiting and sum(len(part.low) for part in batch) < _BATCH:
                batch.append(waiting.popleft())
            proved, narrow, remaining = _examine(enclosures, joined(batch))
            unique.append(proved)
            stuck.append(narrow)
            waiting += (remaining[first : first + _BATCH] for first in range(0, len(remaining.low), _BATCH))
        proved = joined(unique)
        found = _points(loss, enclosures, proved) if len(proved.low) else []
    return Proof(
        [point for point, tight in found if _is_box(_meet(tight, whole)).all()],
        _hulls(joined([*stuck, *waiting]), whole),
    )


def _examine(enclosures: Enclosures, boxes: Interval) -> tuple[Interval, Interval, Interval]:
    """The boxes that hold exactly one point, those too narrow to cut, and the halves of the others."""
    boxes = boxes[enclosures.gradient_over(boxes).holds_zero.all(axis=1)]
    # Widened, so that a point on a box's face is inside.
    margin = 0.05 * (boxes.high - boxes.low) + 1e-13 * np.maximum(abs(boxes.middle), 1)
    wide = Interval(boxes.low - margin, boxes.high + margin)
    bounded = enclosures.over(wide)
    image = _krawczyk(enclosures, wide, bounded)
    proved, left = _inside(image, wide) & ~bounded.undefined, _meet(boxes, image)
    open_ = ~proved & ~bounded.undefined & _is_box(left)
    # Shrinking a box to the image would leave no room for the next image to lie inside it.
    room = 0.02 * (boxes.high - boxes.low)
    left = _meet(boxes, Interval(left.low - room, left.high + room))[open_]
    widths = left.high - left.low
    cuttable = widths > _NARROWEST * np.maximum(abs(left.middle), 1)
    spread = bounded.hessian.magnitude.high[open_]
    shares = spread * widths[:, None, :]  # of each slope's uncertainty, by weight
    importance = np.nan_to_num(shares / shares.sum(axis=2, keepdims=True)).sum(axis=1)
    importance = np.where(cuttable, importance + 0.3 * widths / widths.max(axis=1, keepdims=True, initial=0), -1)
    narrow = ~cuttable.any(axis=1)
    return wide[proved], left[narrow], halves(left[~narrow], importance[~narrow])


def _hulls(boxes: Interval, whole: Interval) -> tuple[Box, ...]:
    """A few boxes that cover the many."""
    cells: Floats = np.floor(_HULLS_A_SIDE * 0.97 * (boxes.middle - whole.low) / (whole.high - whole.low))
    groups = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
    parts = (boxes[groups == group] for group in range(groups.max(initial=-1) + 1))
    return tuple(
        tuple(zip(part.low.min(axis=0).tolist(), part.high.max(axis=0).tolist(), strict=True)) for part in parts
    )

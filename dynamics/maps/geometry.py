"""Measures of a labelled grid: how rough its boundaries are, and how mixed its regions."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

BOX_SIDES = (1, 2, 4, 8, 16)
_ENTROPY_SIDE = 5


def box_dimension(labels: Any) -> float | None:
    """The slope of the count of boxes that hold more than one label, against their side: 1 for a smooth curve.

    None if there is no boundary, or the grid is too small to tell.
    """
    counts = []
    for side in BOX_SIDES if min(labels.shape) > 4 * BOX_SIDES[-1] else ():
        boxes = sliding_window_view(labels, (side + 1, side + 1))[::side, ::side]
        counts.append(np.sum(boxes.min(axis=(2, 3)) != boxes.max(axis=(2, 3))))
    return float(-np.polyfit(np.log(BOX_SIDES), np.log(counts), 1)[0]) if counts and min(counts) else None


def entropies(labels: Any) -> tuple[float, float]:
    """The mean entropy of the labels in small boxes, and that mean over the boxes on a boundary alone."""
    side = min(_ENTROPY_SIDE, *labels.shape)
    boxes = sliding_window_view(labels, (side, side))[::side, ::side]
    total = np.zeros(boxes.shape[:2])
    for label in np.unique(labels):
        share = (boxes == label).mean(axis=(2, 3))
        total -= share * np.log(np.where(share > 0, share, 1))
    return float(total.mean()), float(total[total > 0].mean()) if total.any() else 0.0


def confidence_interval(hits: int, trials: int) -> tuple[float, float]:
    """Wilson's, at 95%."""
    z = 1.959963984540054
    centre, half = hits + z * z / 2, z * math.sqrt(hits * (trials - hits) / trials + z * z / 4)
    return max(0.0, (centre - half) / (trials + z * z)), min(1.0, (centre + half) / (trials + z * z))

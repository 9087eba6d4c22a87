"""A range for each weight."""

from typing import Any

import numpy as np

from symbolic.formulas.numbers import floats

Box = tuple[tuple[float, float], ...]


def read_box(box: Any, size: int) -> Box | None:
    """From one `(low, high)` for all the weights, or one for each."""
    if box is None:
        return None
    limits = floats(box, "the box")
    if limits.shape not in ((2,), (1, 2), (size, 2)) or not (limits[..., 0] < limits[..., 1]).all():
        raise ValueError(f"The box is not {size} pair(s) (low, high) with low < high; give one pair, or one a weight.")
    return tuple((low, high) for low, high in np.broadcast_to(limits, (size, 2)).tolist())


def contains(box: Box, weights: Any, margin: float = 0.0) -> Any:
    """For one point, or for each row."""
    low, high = np.transpose(box)
    return ((low - margin <= weights) & (weights <= high + margin)).all(axis=-1)


def show_box(box: Box) -> str:
    sides = [f"[{low:.6g}, {high:.6g}]" for low, high in box]
    return f"{sides[0]} for each weight" if len(sides) > 1 and len(set(sides)) == 1 else " × ".join(sides)

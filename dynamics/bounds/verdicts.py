"""What the multipliers say about a fixed point at one step size."""

from collections.abc import Sequence

from dynamics.results import Word


class Verdict(Word):
    """What the multipliers say: `superstable`, `sink`, `source`, `saddle`, `marginal` or `undecided`."""

    SUPERSTABLE = "superstable"  # every multiplier is zero
    SINK = "sink"
    SOURCE = "source"
    SADDLE = "saddle"
    MARGINAL = "marginal"  # the largest is on the unit circle, so the linearisation does not decide
    UNDECIDED = "undecided"  # there is no linearisation


class Crossing(Word):
    """How the multiplier that ends stability leaves the unit circle."""

    FLIP = "through -1"
    FOLD = "through +1"
    COMPLEX_PAIR = "as a complex pair"


def verdict_of(sizes: Sequence[float], tolerance: float) -> Verdict:
    """From the magnitudes of the multipliers, less one each so that a size close to 1 keeps its digits."""
    if any(size > tolerance for size in sizes):
        return Verdict.SADDLE if any(size < -tolerance for size in sizes) else Verdict.SOURCE
    if not sizes or any(size >= -tolerance for size in sizes):
        return Verdict.MARGINAL
    return Verdict.SUPERSTABLE if all(size <= -1 + 1e-12 for size in sizes) else Verdict.SINK


def crossing_of(multiplier: complex) -> Crossing:
    if abs(multiplier.imag) > 1e-5:
        return Crossing.COMPLEX_PAIR
    return Crossing.FLIP if multiplier.real < 0 else Crossing.FOLD

"""How a run ended, in words."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynamics.results import Word
from dynamics.runs.convergence import Assessment
from dynamics.runs.stepping import End, Stop
from symbolic.formulas.numbers import Floats

_RUNAWAY = 1e6  # growth of the weights that, with a loss that rose, is divergence before any overflow
_AT_REST = 1e-9


class Outcome(Word):
    """`converged`, `spurious`, `undecided`, `diverged` or `failed`; also `periodic`, `chaotic` or `escaping`."""

    CONVERGED = "converged"
    SPURIOUS = "spurious"  # at rest where ∇U ≠ 0
    UNDECIDED = "undecided"
    DIVERGED = "diverged"
    FAILED = "failed"
    PERIODIC = "periodic"  # this and the next two come from `classify`
    CHAOTIC = "chaotic"
    ESCAPING = "escaping"


_ENDINGS = {
    "converged": (Outcome.CONVERGED, "it reached a fixed point of the flow"),
    "spurious": (Outcome.SPURIOUS, "the method is at rest where the gradient is not zero"),
    "undecided": (Outcome.UNDECIDED, "it is still moving, oscillating or on a plateau; try more steps or another Δt"),
    "diverged": (Outcome.DIVERGED, "the weights or the loss grew without bound; try a smaller Δt"),
    "undefined": (Outcome.FAILED, "the loss is undefined where the run went; try another start or a smaller Δt"),
    "step_failed": (
        Outcome.FAILED,
        "the method could not take a step; try a smaller Δt, or Euler if the loss has kinks",
    ),
    "stalled": (Outcome.FAILED, "the step shrank to nothing, at a kink or a singularity; try a fixed step"),
    "out_of_steps": (
        Outcome.FAILED,
        "the steps ran out before the time did; allow more with steps=, or use an implicit method",
    ),
    "bad_schedule": (Outcome.FAILED, "the schedule gave a negative or undefined Δt; keep it at zero or above"),
}
_CODES = {name: code for code, name in enumerate(_ENDINGS)}
OUTCOMES, REASONS = (np.array(column, dtype=object) for column in zip(*_ENDINGS.values(), strict=True))
_BY_STOP = np.array([_CODES.get(stop.name.lower(), _CODES["undecided"]) for stop in Stop], dtype=np.uint8)


def endings(
    starts: Floats, end: End, final: Assessment, tol: float, partial: bool, first_losses: Callable[[Any], Floats]
) -> NDArray[np.uint8]:
    """Each run's index into `OUTCOMES` and `REASONS`. `first_losses` gives the loss at some of the starts."""
    stops = end.stop.astype(np.intp)
    codes: NDArray[np.uint8] = _BY_STOP[stops]
    healthy = stops <= Stop.PAUSED
    size = _size(end.progress.w)
    with np.errstate(all="ignore"):
        push = end.last_dt * final.slope
        codes[healthy & (end.moved <= _AT_REST * size) & (end.moved <= 1e-6 * push) & (push > _AT_REST * size)] = (
            _CODES["spurious"]
        )
    codes[healthy & (final.distance <= tol)] = _CODES["converged"]
    codes[(stops == Stop.OVERFLOW) | (healthy & ~np.isfinite(final.loss))] = _CODES["diverged"]
    if partial:
        codes[np.isnan(final.loss) & (size < _RUNAWAY)] = _CODES["undefined"]
    # A flow that blows up in finite time stalls long before it overflows.
    limit = np.where(healthy, _RUNAWAY, _RUNAWAY**0.5)
    grown = np.flatnonzero((size > limit) & (codes != _CODES["converged"]) & (codes != _CODES["diverged"]))
    grown = grown[size[grown] > limit[grown] * _size(starts[grown])]
    if grown.size:
        first, last = first_losses(grown), final.loss[grown]
        codes[grown[(last > first) | (~healthy[grown] & ~(abs(last) <= abs(first)))]] = _CODES["diverged"]
    return codes


def _size(weights: Floats) -> Floats:
    return np.sqrt(1 + np.einsum("ij,ij->i", weights, weights))  # type: ignore[no-any-return]

"""Which linear operator describes training in batches around a point."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided
from dynamics.batches import Cyclic, Random
from dynamics.bounds.minibatch.following import FollowedEpoch
from dynamics.bounds.minibatch.operators import Epoch, SecondMoment, ShuffledMoment
from dynamics.bounds.minibatch.spectrum import Spectrum
from dynamics.bounds.minibatch.steps import BatchStep, Rows
from dynamics.equilibria.points import FixedPoint
from dynamics.training import Training


def spectrum_around(
    training: Training,
    point: FixedPoint,
    step: BatchStep,
    rows: Rows | None,
    formulas: Rows | None,
    params: Mapping[str, Any],
) -> tuple[Spectrum, list[str]]:
    """With notes on how far it holds. `rows` are in floats and `formulas` exact; either may be missing."""
    loss, batches, neutral = training.batched_loss, training.batches, point.dimension or 0
    assert batches is not None
    known = rows or formulas
    if known is None:
        raise Undecided("symbols are kept only for a few rows and weights")
    if known.basis.shape[1] > loss.size - neutral:
        raise Undecided("the batches push the weights along the set of fixed points")
    operator = {Cyclic: Epoch, Random: SecondMoment}.get(type(batches), ShuffledMoment)
    rests = not np.any(known.gradients != 0)
    is_affine = rests or (loss.is_quadratic and step.is_linear)
    notes = ["Every row is fitted here, so training comes to rest at the point itself."] * rests
    numeric: Any = rows and operator(rows, step, batches.size)
    exact = formulas and operator(formulas, step, batches.size)
    if not is_affine and operator is Epoch and rows and step.is_linear:
        period = batches.steps_per_epoch(loss.objective.rows)
        numeric, exact = FollowedEpoch(training, np.array(point.weights, dtype=float), params, period), None
        notes.append("The orbit moves away from the point as Δt grows, and was followed.")
    elif not is_affine and (operator is Epoch or not step.is_linear):
        raise Undecided("the step is not linear in the batches' noise")
    elif not loss.is_quadratic:
        caution = "." if rests else ", which the batches' noise may leave."
        notes.append(f"This rests on the linearisation at the point{caution}")
    curvatures = [sympy.Float(abs(np.linalg.eigvalsh(rows.hessians)).max())] if rows else []
    return Spectrum(numeric, exact, curvatures, neutral, is_moment=operator is not Epoch), notes

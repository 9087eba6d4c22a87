"""Methods that wrap another one and measure something along its run, so that they run in the same kernels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dynamics.fields.tangent import step_with_tangents
from dynamics.training import Training
from integrators.contract import Method, Step, Value, label
from symbolic.readings.arrays import bits
from symbolic.readings.trees import leaves, map_tree

NEAR, CLOSED = 1e-5, 1e-9  # returns to the anchor, relative to the orbit's extent
_ROUNDING = 2e-14
_EXPONENT_BITS = bits(0x7FF << 52)


def require_map(training: Training, dt: Any, full_batch: bool = False) -> None:
    """Refuse a training whose step is not one and the same map each time."""
    if getattr(training.method, "adaptive", False):
        raise ValueError(f"{label(training.method)} chooses its own steps, so it makes no map; use its .fixed form.")
    if callable(dt) or getattr(dt, "free_symbols", None):
        raise ValueError("A schedule makes another map at each step; give dt as a number.")
    if full_batch and training.batches:
        raise ValueError("This needs the same map at each step; use the full batch, or stability for Cyclic's orbit.")


def as_vector(ops: Any, tree: Any) -> Value:
    """Nested state as one vector."""
    parts = [ops.where(x, 1.0, 0.0) if ops.is_condition(x) else x for x in leaves(tree)]
    return ops.concatenate([part.reshape(-1) if np.ndim(part) else ops.stack([part]) for part in parts])


def _nested(like: Any, flat: Value) -> Any:
    start = 0

    def take(leaf: Any) -> Any:
        nonlocal start
        start += np.size(leaf)
        return flat[start - leaf.size : start].reshape(leaf.shape) if np.ndim(leaf) else flat[start - 1]

    return map_tree(take, like)


class Carried(NamedTuple):
    inner: Any
    vectors: Any  # one a row
    doublings: Any  # the powers of two that have been divided out of each


@dataclass(frozen=True)
class WithTangents(Method):
    """Carries tangent vectors. With `count`, they are kept orthogonal and near unit size; without, they start
    as the identity and become the rows of the transposed Jacobian."""

    method: Method
    count: int | None

    def init(self, field: Any, w: Value, dt: Value) -> Any:
        inner = self.method.init(field, w, dt)
        size = len(as_vector(field.ops, (w, inner)))
        if (self.count or 0) > size:
            raise ValueError(f"The weights and the method's state have {size} directions; ask for that count at most.")
        vectors = field.ops.array(first_vectors(size, self.count))
        return Carried(inner, vectors, field.ops.array(np.zeros(len(vectors))))

    def step(self, field: Any, w: Value, state: Carried, dt: Value) -> Step:
        ops = field.ops
        nested = [_nested((w, state.inner), row) for row in state.vectors]
        step, images = step_with_tangents(self.method, field, w, state.inner, dt, nested)
        rows, doublings = [as_vector(ops, image) for image in images], state.doublings
        if self.count:
            rows, exponents = _rescaled(ops, rows)
            doublings = doublings + ops.stack(exponents)
        return step._replace(state=Carried(step.state, ops.concatenate(rows).reshape(len(rows), -1), doublings))


def first_vectors(size: int, count: int | None) -> Any:
    """Orthonormal, and in no special direction."""
    return np.linalg.qr(np.random.default_rng(0).normal(size=(size, count)))[0].T if count else np.eye(size)


def _rescaled(ops: Any, rows: list[Value]) -> tuple[list[Value], list[Value]]:
    """Gram-Schmidt, with each vector divided by a power of two: that needs no root and no logarithm."""
    done: list[Value] = []
    exponents = []
    for row in rows:
        for earlier in done:
            row = row - (ops.dot(row, earlier) / ops.maximum(ops.dot(earlier, earlier), 0.5)) * earlier
        power = ops.maximum(ops.primitive("bit_and", ops.largest(ops.abs(row)), _EXPONENT_BITS), 2.0**-1022)
        field = ops.primitive("bit_or", ops.primitive("bit_lshr", power, bits(52)), 2.0**52)
        exponents.append(field - (2.0**52 + 1023))
        done.append(row * (1 / power))
    return done, exponents


class Watch(NamedTuple):
    inner: Any
    anchor: Any  # the weights and the innermost method's state
    age: Any
    extent: Any  # the farthest that the run has been from the anchor
    near: Any  # the age of its first return to near the anchor, or 0
    closed: Any  # and of its first return to the anchor itself
    low: Any  # of each weight
    high: Any


@dataclass(frozen=True)
class WithReturns(Method):
    """Watches a `WithTangents` run for returns to an anchor. Setting `age` to 0 drops a new anchor."""

    method: WithTangents

    def init(self, field: Any, w: Value, dt: Value) -> Any:
        inner = self.method.init(field, w, dt)
        return Watch(inner, as_vector(field.ops, (w, inner.inner)), 0.0, 0.0, 0.0, 0.0, w, w)

    def step(self, field: Any, w: Value, state: Watch, dt: Value) -> Step:
        ops = field.ops
        fresh = Watch(None, as_vector(ops, (w, state.inner.inner)), 0.0, 0.0, 0.0, 0.0, w, w)
        old = ops.where(state.age < 1, fresh, state._replace(inner=None))
        step = self.method.step(field, w, state.inner, dt)
        distance = ops.largest(ops.abs(as_vector(ops, (step.w, step.state.inner)) - old.anchor))
        noise, age = _ROUNDING * ops.largest(ops.abs(old.anchor)), old.age + 1
        near, closed = (
            ops.where((first < 1) & (distance <= part * old.extent + noise), age, first)
            for first, part in ((old.near, NEAR), (old.closed, CLOSED))
        )
        extent, low, high = (
            ops.maximum(distance, old.extent),
            ops.minimum(step.w, old.low),
            ops.maximum(step.w, old.high),
        )
        return step._replace(state=Watch(step.state, old.anchor, age, extent, near, closed, low, high))

"""The field on dual numbers. A method's step on it is the step together with its exact tangent map."""

from typing import Any

import numpy as np

from dynamics.fields.numeric import LossField
from integrators.contract import Method, Step, take_step
from symbolic.readings.duals import Dual, DualOps, directional, primal, tangent
from symbolic.readings.ops import Ops, Value
from symbolic.readings.trees import map_tree


class TangentField:
    """Solves are differentiated through their equations, not through the iterations that solve them."""

    def __init__(self, field: LossField) -> None:
        self.field, self.ops, self.is_full_batch = field, DualOps(field.ops), field.is_full_batch

    def value(self, w: Value) -> Value:
        return Dual(self.field.value(primal(w)), -self.field.rate(primal(w)) @ tangent(w))

    def rate(self, w: Value) -> Value:
        return Dual(self.field.rate(primal(w)), self.field.jvp(primal(w), tangent(w)))

    def _bend(self, w: Value, v: Value) -> Value:
        """The change of jvp(w, v) as w moves along its tangent."""

        def product(ops: Ops, z: Value) -> Value:
            return directional(ops, self.field.gradient, z, Dual(v, 0 * v))

        return -directional(self.field.ops, product, primal(w), tangent(w))

    def jvp(self, w: Value, v: Value) -> Value:
        return Dual(
            self.field.jvp(primal(w), primal(v)), self.field.jvp(primal(w), tangent(v)) + self._bend(w, primal(v))
        )

    def solve(self, w: Value, h: Value, b: Value, convex: bool = False) -> Value:
        s = self.field.solve(primal(w), primal(h), primal(b), convex)
        change = tangent(b) + tangent(h) * self.field.jvp(primal(w), s) + primal(h) * self._bend(w, s)
        return Dual(s, self.field.solve(primal(w), primal(h), change, convex))

    def implicit(self, base: Value, h: Value) -> tuple[Value, Value]:
        z, found = self.field.implicit(primal(base), primal(h))
        return Dual(z, self.field.solve(z, primal(h), tangent(base) + tangent(h) * self.field.rate(z))), found


def step_with_tangents(
    method: Method, field: Any, w: Value, state: Any, dt: Value, vectors: Any
) -> tuple[Step, list[Any]]:
    """The step, and the image of each tangent vector. A vector is nested as `(w, state)` is."""
    step, dual_field, images = take_step(method, field, w, state, dt), TangentField(field), []
    for vector in vectors:
        dual_w, dual_state = map_tree(lambda x, v: x if field.ops.is_condition(x) else Dual(x, v), (w, state), vector)
        moved = method.step(dual_field, dual_w, dual_state, dt)
        images.append(
            map_tree(
                lambda x, v: 0 * v if field.ops.is_condition(x) else tangent(x) + np.zeros(np.shape(v))[()],
                (moved.w, moved.state),
                vector,
            )
        )
    return step, images

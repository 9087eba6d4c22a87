"""The field that runs: a loss, read with traced values or with NumPy."""

from collections.abc import Callable

from integrators.solvers.dense import solve_shifted
from integrators.solvers.implicit import solve_implicit
from integrators.solvers.krylov import conjugate_residuals
from symbolic import Loss
from symbolic.readings.duals import directional
from symbolic.readings.ops import Batch, Ops, T, Value

MAX_FACTORED_WEIGHTS = 16  # beyond this, `solve` uses only Hessian-vector products
KRYLOV_TOLERANCE = 1e-12
MAX_KRYLOV_STEPS = 1_000


class LossField:
    """Each gradient and each Hessian-vector product adds one to `ops.tally`."""

    def __init__(self, loss: Loss, ops: Ops, batch: Batch | None = None) -> None:
        self.loss, self.ops, self.batch = loss, ops, batch
        self.is_full_batch = batch is None

    def gradient(self, ops: Ops, w: Value) -> Value:
        return self.loss.objective.gradient(ops, w, self.batch)

    def _shared(self, name: str, function: Callable[..., T], *args: Value) -> T:
        return self.ops.shared((self, name), function, *args)

    def value(self, w: Value) -> Value:
        return self._shared("value", lambda w: self.loss.objective.value(self.ops, w, self.batch), w)

    def rate(self, w: Value) -> Value:
        self.ops.tally = self.ops.tally + 1
        return -self._shared("gradient", lambda w: self.gradient(self.ops, w), w)

    def jvp(self, w: Value, v: Value) -> Value:
        self.ops.tally = self.ops.tally + 1
        return -self._shared("hvp", lambda w, v: directional(self.ops, self.gradient, w, v), w, v)

    def solve(self, w: Value, h: Value, b: Value, convex: bool = False) -> Value:
        def factored(w: Value, h: Value, b: Value) -> Value:
            self.ops.tally = self.ops.tally + len(w)
            return solve_shifted(self.ops, self.loss.read_hessian(self.ops, w, self.gradient), h, b, convex)

        def krylov(w: Value, h: Value, b: Value) -> Value:
            limit = min(4 * len(w), MAX_KRYLOV_STEPS)
            return conjugate_residuals(
                self.ops, lambda v: v - h * self.jvp(w, v), b, tolerance=KRYLOV_TOLERANCE, limit=limit, convex=convex
            ).solution

        return self._shared(f"solve {convex}", factored if len(w) <= MAX_FACTORED_WEIGHTS else krylov, w, h, b)

    def implicit(self, base: Value, h: Value) -> tuple[Value, Value]:
        return self._shared("implicit", lambda base, h: solve_implicit(self, base, h), base, h)

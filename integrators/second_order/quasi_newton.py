"""Methods that build the inverse Hessian from the steps they take, with a Wolfe line search."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from integrators.contract import Field, Method, Ops, Step, Value
from integrators.second_order.line_search import wolfe

MAX_HISTORY = 100
MAX_DENSE_WEIGHTS = 2_000


class QuasiNewton(Method):
    """Its state has the `rate` at w. A step s changes the gradient by y, and the estimate learns H·s = y."""

    natural_dt: ClassVar[float | None] = 1.0

    def direction(self, ops: Ops, state: Any, rate: Value) -> Value:
        raise NotImplementedError

    def learn(self, ops: Ops, state: Any, s: Value, y: Value) -> Any:
        raise NotImplementedError

    def step(self, field: Field, w: Value, state: Any, dt: Value) -> Step:
        ops = field.ops
        rate = state.rate if field.is_full_batch else field.rate(w)
        direction = self.direction(ops, state, rate)
        direction = ops.where(ops.dot(direction, rate) > 0, direction, rate)
        length, new_rate = wolfe(field, w, rate, direction, dt)
        s, y = length * direction, rate - new_rate
        # A step as small as rounding would only teach noise.
        informative = (ops.dot(s, y) > 1e-290) & (ops.largest(ops.abs(s)) > 1e-11 * ops.largest(ops.abs(w)))
        state = ops.where(informative, self.learn(ops, state, s, y), state)
        return Step(w + s, state._replace(rate=new_rate), dt)


class Estimate(NamedTuple):
    inverse_hessian: Value
    rate: Value


@dataclass(frozen=True)
class BFGS(QuasiNewton):
    """Keeps the whole estimate, from the identity on. After a run it is `run.state.inverse_hessian`."""

    def init(self, field: Field, w: Value, dt: Value) -> Any:
        if len(w) > MAX_DENSE_WEIGHTS:
            raise ValueError(f"BFGS keeps a full matrix, for up to {MAX_DENSE_WEIGHTS:,} weights; use LBFGS.")
        return Estimate(field.ops.identity(len(w)), field.rate(w))

    def direction(self, ops: Ops, state: Estimate, rate: Value) -> Value:
        return state.inverse_hessian @ rate

    def learn(self, ops: Ops, state: Estimate, s: Value, y: Value) -> Estimate:
        rho, image = 1 / ops.dot(s, y), state.inverse_hessian @ y
        half = rho * (((1 + rho * ops.dot(y, image)) / 2) * s - image)
        update = half[:, None] * s[None, :]
        return state._replace(inverse_hessian=state.inverse_hessian + (update + update.swapaxes(0, 1)))


class History(NamedTuple):
    pairs: tuple[tuple[Value, Value, Value], ...]  # (s, y, 1/s·y), newest first
    scale: Value
    rate: Value


@dataclass(frozen=True)
class LBFGS(QuasiNewton):
    """Applies the estimate from the last `history_size` steps without forming it."""

    history_size: int = 10

    def __post_init__(self) -> None:
        if self.history_size not in range(1, MAX_HISTORY + 1):
            raise ValueError(
                f"LBFGS has history_size={self.history_size!r}; give a whole number from 1 to {MAX_HISTORY}."
            )

    def init(self, field: Field, w: Value, dt: Value) -> Any:
        return History(((0 * w, 0 * w, 0.0),) * int(self.history_size), 1.0, field.rate(w))

    def direction(self, ops: Ops, state: History, rate: Value) -> Value:
        shares = []
        for s, y, rho in state.pairs:
            shares.append(rho * ops.dot(s, rate))
            rate = rate - shares[-1] * y
        direction = state.scale * rate
        for (s, y, rho), share in zip(state.pairs[::-1], shares[::-1], strict=True):
            direction = direction + (share - rho * ops.dot(y, direction)) * s
        return direction

    def learn(self, ops: Ops, state: History, s: Value, y: Value) -> History:
        return state._replace(pairs=((s, y, 1 / ops.dot(s, y)), *state.pairs[:-1]), scale=ops.dot(s, y) / ops.dot(y, y))

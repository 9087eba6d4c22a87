"""What a method is, and what it may use.

A method is written once, in `+ - * /` and the operations below, and is then read with SymPy (its
equations and its bound), with traced values (its kernel) and with NumPy. So it must not branch with `if`
on a weight or loop with `while`: it uses `ops.where` and `ops.iterate`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias, TypeVar

import sympy

Value = Any  # a scalar, a vector or a condition of the reading in use
Setting: TypeAlias = float | sympy.Expr  # a hyperparameter; a symbol joins the parameters
T = TypeVar("T")

FRACTION = sympy.Interval.Ropen(0, 1)
NONNEGATIVE = sympy.Interval(0, sympy.oo)


class Ops(Protocol):
    """Functions act on each entry. Conditions come from `<` and `<=`, and combine with `&`, `|` and `~`."""

    def const(self, value: Setting) -> Value:
        """A number or a hyperparameter as a scalar."""

    def sqrt(self, x: Value) -> Value: ...
    def exp(self, x: Value) -> Value: ...
    def log(self, x: Value) -> Value: ...
    def abs(self, x: Value) -> Value: ...
    def maximum(self, a: Value, b: Value) -> Value: ...
    def minimum(self, a: Value, b: Value) -> Value: ...
    def dot(self, a: Value, b: Value) -> Value: ...

    def largest(self, x: Value) -> Value:
        """The largest entry of a vector."""

    def stack(self, items: Sequence[Value]) -> Value:
        """Scalars as a vector."""

    def identity(self, size: int) -> Value:
        """The identity matrix."""

    def where(self, condition: Value, a: T, b: Any) -> T:
        """`a` where the condition holds, else `b`. Both may be tuples of values."""

    def iterate(self, condition: Callable[[T], Value], body: Callable[[T], T], state: T, limit: int = ...) -> T:
        """Apply `body` to the state while `condition` holds, `limit` times at most."""


class Field(Protocol):
    """The loss U on this step's batch. H is its Hessian."""

    @property
    def ops(self) -> Ops: ...

    @property
    def is_full_batch(self) -> bool:
        """Whether U is the same at every step."""

    def value(self, w: Value) -> Value:
        """U(w)."""

    def rate(self, w: Value) -> Value:
        """dw/dt = -∇U(w)."""

    def jvp(self, w: Value, v: Value) -> Value:
        """The derivative of the rate along v: -H(w)·v."""

    def solve(self, w: Value, h: Value, b: Value, convex: bool = False) -> Value:
        """The s with (I + h·H(w))·s = b. If `convex`, s·b > 0 even where that matrix is not positive."""

    def implicit(self, base: Value, h: Value) -> tuple[Value, Value]:
        """The z with z = base + h·rate(z) that lies downhill from `base`, and whether it was found."""


class Step(NamedTuple):
    """`elapsed` is the time covered: `dt`, or 0 for a rejected attempt. A step that is not `ok` ends the run."""

    w: Value
    state: Any
    elapsed: Value
    ok: Value = True


@dataclass(frozen=True)
class Method:
    """An update rule. Its state is any nest of tuples of scalars and arrays, of the same shape at every step.

    An `adaptive` method takes `dt` in `init` as its first step, and in `step` as the most that it may cover.
    """

    adaptive: ClassVar[bool] = False
    natural_dt: ClassVar[float | None] = None  # for a method that scales its own step, such as Newton's
    ranges: ClassVar[Mapping[str, sympy.Interval]] = {}  # the allowed values of its settings

    def init(self, field: Field, w: Value, dt: Value) -> Any:
        return ()

    def step(self, field: Field, w: Value, state: Any, dt: Value) -> Step:
        raise NotImplementedError

    def _settings(self) -> Iterator[tuple[str, Any, sympy.Interval]]:
        for name, allowed in self.ranges.items():
            given = getattr(self, name)
            yield from ((name, value, allowed) for value in (given if isinstance(given, tuple) else [given]))

    def __post_init__(self) -> None:
        for name, value, allowed in self._settings():
            symbolic = isinstance(value, sympy.Expr) and value.free_symbols
            if not symbolic and not (isinstance(value, Real | sympy.Expr) and allowed.contains(value) is sympy.true):
                raise ValueError(
                    f"{type(self).__name__} has {name}={getattr(self, name)!r}; "
                    f"give a number in {sympy.pretty(allowed, use_unicode=True)} or a SymPy symbol."
                )

    @property
    def assumptions(self) -> tuple[sympy.Expr, ...]:
        """What is positive while the symbolic settings are inside their ranges."""
        gaps = (gap for _, value, allowed in self._settings() for gap in (value - allowed.start, allowed.end - value))
        return tuple(gap for gap in gaps if gap.free_symbols and not gap.has(sympy.oo, -sympy.oo))


def take_step(method: Method, field: Field, w: Value, state: Any, dt: Value) -> Step:
    """The method's step, checked for the slip that is easiest to make in a new one."""
    step = method.step(field, w, state, dt)
    if not isinstance(step, Step):
        raise ValueError(f"The step of {label(method)} gives no Step; end it with: return Step(new_w, state, dt).")
    return step


def label(method: object) -> str:
    """A method's name, with the settings that differ from their defaults."""
    shown = []
    for setting in fields(method) if isinstance(method, Method) else ():
        value = getattr(method, setting.name)
        if setting.repr and value != setting.default:
            shown.append(f"{setting.name}={value}")
    name = getattr(method, "name", "") or type(method).__name__
    return f"{name}({', '.join(shown)})" if shown else name

"""A fixed point of the flow, and a list of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import sympy

from dynamics.equilibria.boxes import Box
from dynamics.results import Evidence, Result, Word, paragraph, show, table
from symbolic.formulas.printing import text


class Kind(Word):
    """`minimum`, `saddle`, `maximum`, `degenerate` (undecided) or `conditional` (on the parameters)."""

    MINIMUM = "minimum"
    SADDLE = "saddle"
    MAXIMUM = "maximum"
    DEGENERATE = "degenerate"  # neither the Hessian nor what lies beyond it decides
    CONDITIONAL = "conditional"  # depends on the parameters' values


@dataclass(frozen=True, repr=False)
class FixedPoint(Result):
    """A point where ∇U = 0, or with `dimension` above zero one point that stands for a set of them.

    Values are SymPy numbers or formulas where the evidence is exact, and floats otherwise.
    """

    weights: tuple[Any, ...]
    loss: Any
    eigenvalues: tuple[Any, ...] | None  # of the Hessian, ascending; None on a kink or with no closed form
    kind: Kind
    dimension: int | None  # None where it is not known
    evidence: Evidence
    on_kink: bool = False
    radius: float | None = None  # of a certified point: each true weight is this close
    condition: Any = sympy.true  # on the parameters for it to exist, or on the weights for this part of a set
    equations: tuple[sympy.Expr, ...] = ()  # each is zero on the set
    eigenvalues_along: tuple[sympy.Expr, ...] = ()  # those that are not zero, anywhere on the set
    samples: tuple[tuple[float, ...], ...] = field(default=(), compare=False)  # other points found like it
    origin: Any = field(default=None, compare=False)  # the loss and the parameters that it was found for

    @property
    def sharpness(self) -> Any:
        """The Hessian's largest eigenvalue."""
        if not self.eigenvalues:
            return None
        is_formula = any(getattr(value, "free_symbols", None) for value in self.eigenvalues)
        return sympy.Max(*self.eigenvalues) if is_formula else self.eigenvalues[-1]

    @property
    def title(self) -> str:
        """Such as "curve of minima"."""
        plural = {Kind.MINIMUM: "minima", Kind.MAXIMUM: "maxima", Kind.SADDLE: "saddles"}
        if self.dimension:
            shape = {1: "curve", 2: "surface"}.get(self.dimension, f"{self.dimension}-dimensional set")
            return f"{shape} of {plural.get(self.kind, f'{self.kind} points')}"
        return (self.kind.value if self.kind in plural else f"{self.kind} point") + " on a kink" * self.on_kink

    @property
    def place(self) -> str:
        """Its equations if it has them, else its weights."""
        where = ", ".join(text(equation(zero)) for zero in self.equations) or show(
            self.weights, digits=6 if len(self.weights) <= 4 else 3
        )
        if self.dimension and not self.equations:
            where = "such as " + where
        return where if self.condition is sympy.true else f"{where} if {text(self.condition)}"

    def __str__(self) -> str:
        spectrum = f", eigenvalues {show(self.eigenvalues)}" if self.eigenvalues else ""
        return f"{self.title}: {self.place}, loss {show(self.loss)}{spectrum} [{self.evidence}]"


def equation(zero: sympy.Expr) -> sympy.Eq:
    """`x*y - 1` as x*y = 1."""
    constant, rest = zero.as_coeff_Add()
    return sympy.Eq(rest, -constant, evaluate=False)


@dataclass(frozen=True, repr=False)
class FixedPoints(Result, Sequence[FixedPoint]):
    """Lowest loss first. `complete` is true only if no fixed point, in `box` if there is one, is missing."""

    points: tuple[FixedPoint, ...]
    complete: bool
    notes: tuple[str, ...] = ()
    box: Box | None = None
    undecided: tuple[Box, ...] = ()  # after a proof that did not finish, any missing point lies in one of these
    escapes: tuple[Any, ...] = ()  # the ends at infinity that were seen

    @overload
    def __getitem__(self, index: int) -> FixedPoint: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[FixedPoint]: ...
    def __getitem__(self, index: int | slice) -> FixedPoint | Sequence[FixedPoint]:
        return self.points[index]

    def __iter__(self) -> Iterator[FixedPoint]:
        return iter(self.points)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def headline(self) -> str:
        scope = " in the box" if self.box else ""
        if not self.points:
            return f"There is no fixed point{scope}." if self.complete else f"No fixed point was found{scope}."
        return f"These are all the fixed points{scope}." if self.complete else "There may be other fixed points."

    @property
    def cells(self) -> tuple[list[str], list[list[str]]]:
        """The table's header and rows, as text."""
        rows = [[p.title, show(p.loss), show(p.sharpness) if p.eigenvalues else "–", p.evidence, p.place] for p in self]
        return ["kind", "loss", "sharpness", "evidence", "where"], rows

    def __str__(self) -> str:
        listing = [table(*self.cells)] if self.points else []
        found = "\n".join([*listing, paragraph(" ".join([self.headline, *self.notes]))])
        return "\n\n".join([found, *map(str, self.escapes)])

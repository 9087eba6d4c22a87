"""A Butcher tableau as exact data, from which its order and stability function are computed."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import sympy

Tree = tuple["Tree", ...]  # a rooted tree is its root's subtrees

MAX_STAGES = 64


def coefficient(value: Any) -> sympy.Expr:
    if isinstance(value, sympy.Expr) and not value.is_Float:
        return value
    try:
        return sympy.Rational(str(value))
    except (TypeError, ValueError, ZeroDivisionError):
        raise ValueError(f"A tableau cannot hold {value!r}; give numbers or fractions such as '1/6'.") from None


@dataclass(frozen=True, init=False)
class Tableau:
    """`Tableau([[], ["1/2"]], [0, 1])` is the midpoint rule. Short rows of `a` are filled with zeros.

    `a` is lower triangular; an entry on its diagonal makes that stage implicit. Order conditions hold
    exactly, or to the precision of the coefficients where these are rounded decimals.
    """

    a: tuple[tuple[sympy.Expr, ...], ...]
    b: tuple[sympy.Expr, ...]
    precision: float

    def __init__(self, a: Iterable[Iterable[Any]], b: Iterable[Any]) -> None:
        given = [list(row) for row in a] + [list(b)]
        stages = len(given[-1])
        if not 1 <= stages <= MAX_STAGES or len(given) != stages + 1 or max(map(len, given)) > stages:
            raise ValueError(f"A tableau has 1 to {MAX_STAGES} stages; give one row of a and one entry of b for each.")
        rows = [tuple(map(coefficient, row + [0] * (stages - len(row)))) for row in given]
        if any(any(row[i + 1 :]) or (i < stages and row[i].is_negative) for i, row in enumerate(rows)):
            raise ValueError(
                "Stages are solved in turn; give an a that is zero above its diagonal and not negative on it."
            )
        # Five digits or more mark a decimal as rounded.
        digits = [len(text.partition(".")[2]) for row in given for text in map(str, row) if "(" not in text]
        rounded = [count for count in digits if count >= 5]
        vars(self).update(a=tuple(rows[:-1]), b=rows[-1], precision=10.0 ** -min(*rounded, 15) if rounded else 0.0)
        if not self._holds(()):
            raise ValueError(f"The weights b add up to {sum(self.b)}; make them add up to 1.")

    def _holds(self, tree: Tree) -> bool:
        """The tree's order condition."""
        error = _dot(self.b, _stage_weights(self.a, tree)) - sympy.Rational(1, _density(tree))
        if not self.precision or error.free_symbols:
            return bool(sympy.simplify(error) == 0)
        spread = _dot(map(abs, self.b), _stage_weights(tuple(tuple(map(abs, row)) for row in self.a), tree))
        return bool(abs(error) <= 10 * self.precision * (1 + spread))

    @cached_property
    def order(self) -> int:
        return next(order for order in itertools.count() if not all(map(self._holds, _trees(order + 1))))

    def stability_function(self, z: sympy.Expr) -> sympy.Expr:
        """R(z): on dw/dt = λw a step multiplies w by R(Δt·λ)."""
        x = sympy.Dummy()
        stages: list[sympy.Expr] = []
        for i, row in enumerate(self.a):
            stages.append(sympy.cancel((1 + x * _dot(row[:i], stages)) / (1 - x * row[i])))
        return sympy.cancel(1 + x * _dot(self.b, stages)).subs(x, z)


def _dot(left: Iterable[sympy.Expr], right: Iterable[sympy.Expr]) -> sympy.Expr:
    return sympy.Add(*(a * b for a, b in zip(left, right, strict=True)))


@cache
def _trees(nodes: int) -> frozenset[Tree]:
    def grown(tree: Tree) -> Iterator[Tree]:
        yield tuple(sorted((*tree, ())))
        for index, branch in enumerate(tree):
            for larger in grown(branch):
                yield tuple(sorted((*tree[:index], larger, *tree[index + 1 :])))

    return frozenset([()] if nodes == 1 else (larger for tree in _trees(nodes - 1) for larger in grown(tree)))


def _nodes(tree: Tree) -> int:
    return 1 + sum(map(_nodes, tree))


def _density(tree: Tree) -> int:
    return _nodes(tree) * int(sympy.prod(map(_density, tree)))


@cache
def _stage_weights(a: tuple[tuple[sympy.Expr, ...], ...], tree: Tree) -> tuple[sympy.Expr, ...]:
    return tuple(sympy.Mul(*(_dot(row, _stage_weights(a, branch)) for branch in tree)) for row in a)

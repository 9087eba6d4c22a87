"""Nested state (tuples, lists, dicts and dataclasses of scalars and arrays) seen as a flat list."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np


class Vector(np.ndarray[Any, Any]):
    """An array of SymPy or traced scalars. Its comparisons stay such scalars, where NumPy's would be bools."""

    def __lt__(self, other: Any) -> Any:
        return np.less(self, other, dtype=object)

    def __le__(self, other: Any) -> Any:
        return np.less_equal(self, other, dtype=object)

    def __gt__(self, other: Any) -> Any:
        return np.greater(self, other, dtype=object)

    def __ge__(self, other: Any) -> Any:
        return np.greater_equal(self, other, dtype=object)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if array.ndim == 0 else array.view(Vector)


def vector(items: Iterable[Any]) -> Any:
    """The scalars as a one-dimensional `Vector`."""
    return np.fromiter(items, dtype=object).view(Vector)


def map_tree(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply a function to the matching leaves of trees of one structure. An array is one leaf."""
    if tree is None:
        return None
    if isinstance(tree, tuple | list):
        items = [map_tree(function, *group) for group in zip(tree, *others, strict=True)]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    if isinstance(tree, dict):
        return {key: map_tree(function, tree[key], *(other[key] for other in others)) for key in tree}
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        return dataclasses.replace(tree, **map_tree(function, vars(tree), *map(vars, others)))
    return function(tree, *others)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_tree(found.append, tree)
    return found


def scalars(tree: Any) -> list[Any]:
    """Every scalar in the tree, in order."""
    return [x for leaf in leaves(tree) for x in (leaf.flat if isinstance(leaf, np.ndarray) else [leaf])]


def refill(tree: Any, items: Iterable[Any]) -> Any:
    """A tree of the same shape that holds the given SymPy or traced scalars."""
    supply = iter(items)

    def fill(leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray):
            return next(supply)
        return vector(next(supply) for _ in range(leaf.size)).reshape(leaf.shape)

    return map_tree(fill, tree)

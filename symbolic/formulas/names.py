"""Symbols are real and identified by name, whatever assumptions they were made with."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

import sympy

T = TypeVar("T")


@lru_cache(maxsize=4096)
def name_of(symbol: str | sympy.Symbol) -> str:
    """The name that identifies a symbol. Greek letters are spelled out, so `μ` is `mu`."""
    return "".join(map(_spelled, unicodedata.normalize("NFKC", str(symbol))))


def _spelled(letter: str) -> str:
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(letter, ""))
    if not greek:
        return letter
    word = greek[2].lower().replace("lamda", "lambda")
    return word if greek[1] == "SMALL" else word.capitalize()


def alphabetical(symbols: Iterable[sympy.Symbol]) -> tuple[sympy.Symbol, ...]:
    """Sorted by name, with `w2` before `w10`."""

    def key(symbol: sympy.Symbol) -> tuple[list[Any], str]:
        parts = re.split(r"(\d+)", name_of(symbol).lower())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], symbol.name

    return tuple(sorted(symbols, key=key))


def symbols_by_name(
    expressions: Iterable[sympy.Basic], preferred: Iterable[sympy.Symbol] = ()
) -> dict[str, sympy.Symbol]:
    """One symbol for each name in the expressions: a preferred one, else the most specific."""
    found = {symbol for expression in expressions for symbol in expression.free_symbols}
    ranked = sorted(found, key=lambda symbol: (len(symbol.assumptions0), sympy.srepr(symbol)))
    return {name_of(symbol): symbol for symbol in [*ranked, *preferred]}


def substitute(expression: Any, values: Mapping[str, sympy.Expr]) -> Any:
    """Replace symbols by name."""
    return expression.xreplace(
        {symbol: values[name_of(symbol)] for symbol in expression.free_symbols if name_of(symbol) in values}
    )


def real_twins(symbols: Iterable[sympy.Symbol]) -> dict[sympy.Symbol, sympy.Symbol]:
    """A real symbol for each one that SymPy would take to be complex."""
    return {symbol: sympy.Symbol(symbol.name, real=True) for symbol in symbols if not symbol.is_real}


def values_for(given: Mapping[Any, T] | None, symbols: Iterable[sympy.Symbol]) -> dict[str, T]:
    """Those of the given values that belong to these symbols, by name."""
    names = set(map(name_of, symbols))
    return {name_of(key): value for key, value in (given or {}).items() if name_of(key) in names}


def by_name(given: Mapping[Any, T] | None, known: Iterable[sympy.Symbol], *, complete: bool = False) -> dict[str, T]:
    """Key a user's values by name. Refuses an unknown name and, if `complete`, a missing one."""
    names = [name_of(symbol) for symbol in known]
    values: dict[str, T] = {}
    for key, value in (given or {}).items():
        if name_of(key) not in names:
            choices = f"choose from {', '.join(names)}" if names else "there are no parameters to set"
            raise ValueError(f"There is no parameter named {str(key)!r}; {choices}.")
        if name_of(key) in values:
            raise ValueError(f"The parameter {key} is given twice; give it once.")
        values[name_of(key)] = value
    missing = [name for name in names if name not in values]
    if complete and missing:
        raise ValueError(f"This needs a number for {', '.join(missing)}; pass it as in params={{'{missing[0]}': 1}}.")
    return values

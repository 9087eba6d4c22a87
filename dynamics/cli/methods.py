"""A method from its name and settings as typed: `rk4`, `momentum(0.5)`, `adam(betas=(0.8, 0.99))`."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import sympy

import integrators
from symbolic.formulas.names import substitute
from symbolic.formulas.numbers import exact

_METHODS = {
    name: kind
    for name in integrators.__all__
    if isinstance(kind := getattr(integrators, name), type)
    and issubclass(kind, integrators.Method)
    and name not in ("Method", "RungeKutta")
}
_ALIASES = {
    "gd": "euler",
    "sgd": "euler",
    "impliciteuler": "backwardeuler",
    "heavyball": "momentum",
    "dopri5": "dormandprince",
}


def split(text: str) -> list[str]:
    """At the commas that are outside brackets."""
    parts, depth = [""], 0
    for letter in text:
        depth += (letter == "(") - (letter == ")")
        if letter == "," and not depth:
            parts.append("")
        else:
            parts[-1] += letter
    return [part.strip() for part in parts if part.strip()]


def read_method(text: str, params: Mapping[str, sympy.Expr], used: set[str]) -> integrators.Method:
    """`used` gathers the names of the symbols in its settings."""

    def setting(value: str) -> Any:
        if value.lower() in ("true", "false"):
            return value.lower() == "true"
        if value[:1] + value[-1:] == "()" and len(parts := split(value[1:-1])) > 1:
            return tuple(map(setting, parts))
        used.update(map(str, exact(value).free_symbols))
        number = substitute(exact(value), params)
        return (
            int(number)
            if number.is_Integer
            else float(number)
            if number.is_Rational and 10**30 % number.q == 0
            else number
        )

    found = re.fullmatch(r"([\w -]+?)\s*(?:\((.*)\))?", text.strip())
    key = re.sub(r"[ _-]", "", found[1]).lower() if found else ""
    kind = next((kind for name, kind in _METHODS.items() if name.lower() == _ALIASES.get(key, key)), None)
    if found is None or kind is None:
        raise ValueError(
            f"There is no method {text!r}; choose from {', '.join(sorted(name.lower() for name in _METHODS))}."
        )
    pairs = [argument.rpartition("=") for argument in split(found[2] or "")]
    try:
        return kind(
            *(setting(v) for name, _, v in pairs if not name),
            **{name.strip(): setting(v.strip()) for name, _, v in pairs if name},
        )
    except TypeError:
        names = [name for name, p in inspect.signature(kind).parameters.items() if p.kind is not p.KEYWORD_ONLY]
        remedy = f"write it as {key}({', '.join(f'{name}=...' for name in names)})" if names else "it has none"
        raise ValueError(f"The settings in {text!r} do not fit {kind.__name__}; {remedy}.") from None

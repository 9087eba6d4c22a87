"""Logic gates as datasets."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from symbolic.data.dataset import Dataset
from symbolic.formulas.numbers import exact, whole

MAX_INPUTS = 16

_ANY_INPUTS: dict[str, Callable[[Sequence[int]], Any]] = {
    "and": all,
    "or": any,
    "nand": lambda row: not all(row),
    "nor": lambda row: not any(row),
    "xor": lambda row: sum(row) % 2,
    "parity": lambda row: sum(row) % 2,
    "xnor": lambda row: 1 - sum(row) % 2,
    "false": lambda row: False,
    "true": lambda row: True,
}
_TRUTH_TABLES = {
    "not": "10",
    "a": "0011",
    "b": "0101",
    "not_a": "1100",
    "not_b": "1010",
    "a_and_not_b": "0010",
    "not_a_and_b": "0100",
    "a_or_not_b": "1011",
    "not_a_or_b": "1101",
}


def gate(
    name: str | Sequence[Any],
    inputs: int | None = None,
    encoding: Sequence[Any] = (-1, 1),
    targets: Sequence[Any] | None = None,
) -> Dataset:
    """A gate by name, or by its truth table such as `"0110"` or `[0, 1, 1, 0]`.

    Rows are in counting order, the first input slowest. `encoding` and `targets` are the values of
    (false, true); the targets follow the encoding unless given, as in `targets=(-0.9, 0.9)`.
    """
    if inputs is not None and whole(inputs, "The number of inputs") > MAX_INPUTS:
        raise ValueError(f"A gate may have up to {MAX_INPUTS} inputs, not {inputs}; use fewer.")
    truths = _truths(name, int(inputs or 2))
    count = len(truths).bit_length() - 1
    if count < 1 or len(truths) != 2**count:
        raise ValueError(f"A truth table has 2, 4, 8, ... entries, not {len(truths)}; give one for each row.")
    if inputs not in (None, count):
        raise ValueError(f"This gate has {count} input(s), not {inputs}; leave the number of inputs out.")
    levels = _levels(encoding, "encoding")
    answers = levels if targets is None else _levels(targets, "targets")
    return Dataset(
        list(itertools.product(levels, repeat=count)), [answers[truth] for truth in truths], target_names=["y"]
    )


def _truths(name: str | Sequence[Any], inputs: int) -> list[bool]:
    if not isinstance(name, str):
        if not (set(name) <= {0, 1} or set(name) <= {-1, 1}):
            raise ValueError("A truth table holds only false and true; write them as 0 and 1.")
        return [bool(entry == 1) for entry in name]
    key = name.strip().lower().replace("-", "_").replace(" ", "_")
    if key in _ANY_INPUTS:
        return [bool(_ANY_INPUTS[key](row)) for row in itertools.product((0, 1), repeat=inputs)]
    table = _TRUTH_TABLES.get(key, key)
    if not table or set(table) - {"0", "1"}:
        names = ", ".join([*_ANY_INPUTS, *_TRUTH_TABLES])
        raise ValueError(f"There is no gate named {name!r}; give a truth table such as 0110, or one of {names}.")
    return [digit == "1" for digit in table]


def _levels(pair: Sequence[Any], what: str) -> list[Any]:
    levels = [exact(level) for level in pair]
    if len(levels) != 2 or levels[0] == levels[1]:
        raise ValueError(f"The {what} must be two different values, (false, true); give a pair such as (0, 1).")
    return [int(level) if level.is_Integer else level for level in levels]

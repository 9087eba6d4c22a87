"""Results saved as plain arrays with their settings, in NumPy's npz form. Nothing is pickled or evaluated.

The entry `contents` is JSON: the format's number and the result as a tree, whose arrays are the other entries.
"""

import json
import os
import zipfile
from dataclasses import fields, is_dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import sympy

from dynamics.curvature.tracking import Track
from dynamics.equilibria.points import Kind
from dynamics.maps.attraction import Attractor, Basins
from dynamics.maps.trainable import LargestStep, TrainabilityMap
from dynamics.orbits.branches import Bifurcation, Branch, Continuation, Event
from dynamics.orbits.classification import Classification
from dynamics.orbits.diagrams import OrbitDiagram
from dynamics.orbits.exponents import Lyapunov
from dynamics.orbits.modified import ModifiedFlow
from dynamics.orbits.periodic import Family, Orbit, PeriodicOrbits
from dynamics.results import Evidence, Word
from dynamics.runs.many import Sweep
from dynamics.runs.outcomes import Outcome
from dynamics.writing import write

FORMAT = 1

_RESULTS = (
    Sweep,
    Classification,
    Lyapunov,
    PeriodicOrbits,
    OrbitDiagram,
    Continuation,
    Basins,
    TrainabilityMap,
    LargestStep,
    ModifiedFlow,
    Track,
)
_RECORDS: dict[str, Any] = {kind.__name__: kind for kind in (*_RESULTS, Orbit, Family, Branch, Bifurcation, Attractor)}
_WORDS = {kind.__name__: kind for kind in (Outcome, Kind, Evidence, Event)}
_SYMPY = {name: kind for name, kind in vars(sympy).items() if isinstance(kind, type) and issubclass(kind, sympy.Basic)}
_SYMPY |= {"ExprCondPair": sympy.Tuple}


def save(result: Any, path: str | os.PathLike[str]) -> None:
    """Write a result of a sweep, an orbit analysis or a map, whole or not at all."""
    if not isinstance(result, _RESULTS):
        raise ValueError(
            f"A {type(result).__name__} cannot be saved; save one of {', '.join(k.__name__ for k in _RESULTS)}."
        )
    arrays: dict[str, Any] = {}
    tree, contents = _encode(result, "", arrays), BytesIO()
    np.savez_compressed(contents, contents=json.dumps({"format": FORMAT, "result": tree}), **arrays)
    write(Path(path), contents.getvalue())


def load(path: str | os.PathLike[str]) -> Any:
    """A result written by `save`."""
    try:
        with np.load(path, allow_pickle=False) as arrays:
            contents = json.loads(str(arrays["contents"]))
            if contents["format"] <= FORMAT:
                return _decode(contents["result"], arrays)
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror or error}; check the path.") from None
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise ValueError(f"{path} is not a whole saved result; give a file written by save.") from None
    raise ValueError(f"{path} has format {contents['format']}, newer than {FORMAT}; upgrade training-dynamics.")


def _encode(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    """`name` is the value's path in the result, and names its array."""
    if isinstance(value, np.ndarray):
        if value.dtype != object:
            arrays[name] = value
            return {"array": name}
        words = {word: code for code, word in enumerate(dict.fromkeys(value.flat))}
        arrays[name] = np.fromiter(map(words.get, value.flat), np.uint8).reshape(value.shape)
        return {"array": name, "words": [_encode(word, name, arrays) for word in words]}
    if isinstance(value, Word):
        return {"word": type(value).__name__, "value": value.value}
    if isinstance(value, sympy.Basic):
        return {"formula": _encode_formula(value)}
    if type(value).__name__ in _RECORDS:
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {
            "record": type(value).__name__,
            "fields": {key: _encode(getattr(value, key), f"{name}.{key}".lstrip("."), arrays) for key in names},
        }
    if isinstance(value, tuple):
        return [_encode(item, f"{name}.{index}", arrays) for index, item in enumerate(value)]
    return {"plain": value} if isinstance(value, dict) else value.item() if isinstance(value, np.generic) else value


def _decode(tree: Any, arrays: Any) -> Any:
    match tree:
        case {"array": name, "words": words}:
            table = np.array([_decode(word, arrays) for word in words], dtype=object)
            return table[arrays[name].ravel()].reshape(arrays[name].shape)
        case {"array": name}:
            return arrays[name]
        case {"word": kind, "value": value}:
            return _WORDS[kind](value)
        case {"formula": formula}:
            return _decode_formula(formula)
        case {"record": kind, "fields": parts}:
            return _RECORDS[kind](**{key: _decode(part, arrays) for key, part in parts.items()})
        case {"plain": value}:
            return value
    return tuple(_decode(item, arrays) for item in tree) if isinstance(tree, list) else tree


def _encode_formula(part: sympy.Basic) -> Any:
    if part.is_Symbol:
        return {"symbol": part.name, "assumptions": part.assumptions0}
    if part.is_Rational:
        return {"ratio": [part.p, part.q]}
    if part.is_Float:
        return {"float": float(part)}
    name = "CRootOf" if isinstance(part, sympy.CRootOf) else type(part).__name__
    return {"function": name, "args": list(map(_encode_formula, part.args))}


def _decode_formula(tree: Any) -> Any:
    match tree:
        case {"symbol": str(name), "assumptions": assumptions}:
            return sympy.Symbol(name, **assumptions)
        case {"ratio": [int(top), int(bottom)]}:
            return sympy.Rational(top, bottom)
        case {"float": float(value)}:
            return sympy.Float(value)
        case {"function": name, "args": []} if isinstance(constant := getattr(sympy.S, name, None), sympy.Basic):
            return constant
    return _SYMPY[tree["function"]](*map(_decode_formula, tree["args"]))

"""A folder of the finished parts of one sweep, so that it can resume after it was stopped."""

import hashlib
import io
import json
import zipfile
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import sympy

from dynamics.runs.plans import Plan
from dynamics.training import Training, identity
from dynamics.writing import write
from symbolic.networks.backpropagation import NetworkObjective

FORMAT = 1  # it also covers each job's columns, and the codes of outcomes and kinds in them
_SETTINGS = "settings.json"


class Checkpoint:
    """Refuses a folder that belongs to a sweep with other settings, or to something else."""

    def __init__(
        self, folder: str | PathLike[str], job: Any, training: Training, plan: Plan, parts: Sequence[range]
    ) -> None:
        if training.loss.is_opaque:
            raise ValueError("A change in a PyTorch model could not be noticed on resuming; leave checkpoint= out.")
        self.folder, wanted = Path(folder), _settings(job, training, plan, parts)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if not any(not path.name.startswith(".") for path in self.folder.iterdir()):
                write(self.folder / _SETTINGS, json.dumps(wanted, indent=1).encode())
            found = dict(json.loads((self.folder / _SETTINGS).read_bytes()))
        except (OSError, TypeError, json.JSONDecodeError):
            raise ValueError(f"{self.folder} cannot hold a checkpoint; name a new or empty folder.") from None
        if changed := [name for name in wanted if found.get(name) != wanted[name]]:
            raise ValueError(
                f"The checkpoint in {self.folder} differs in its {changed[0]}; restore that, or name a new folder."
            )

    def _path(self, runs: range) -> Path:
        return self.folder / f"{runs.start}-{runs.stop}.npz"

    def read(self, runs: range) -> list[Any] | None:
        """None if the part is still to be done, as it is if a power cut has damaged its file."""
        try:
            with self._path(runs).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                return list(arrays.values())
        except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
            return None

    def write(self, runs: range, answers: Sequence[Any]) -> None:
        contents = io.BytesIO()
        np.savez(contents, *answers)
        write(self._path(runs), contents.getvalue())


def _digest(arrays: Any) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(str(array.tolist()).encode() if array.dtype == object else array.tobytes())
    return digest.hexdigest()


def _settings(job: Any, training: Training, plan: Plan, parts: Sequence[range]) -> dict[str, Any]:
    objective = training.loss.objective
    return {
        "format": FORMAT,
        "analysis": [getattr(job, "func", job).__name__.strip("_"), *getattr(job, "args", ())],
        "loss": [str(objective), str(training.loss.weights[:1000]), *map(sympy.sstr, objective.formulas)],
        "data": _digest([objective.data.numeric_table] if isinstance(objective, NetworkObjective) else []),
        "method": repr(identity(training.method)),
        "batches": repr(training.batches),
        "shape": list(plan.shape),
        "steps or time": [plan.steps, str(plan.time)],
        "tol or target loss": [plan.tol, plan.target_loss],
        "seed": plan.seed,
        "dt": [str(plan.schedule), _digest(plan.part(runs).dt for runs in parts)],
        "starts": _digest(plan.part(runs).starts for runs in parts),
        "parameters": [*plan.params, _digest(x for runs in parts for x in plan.part(runs).params.values())],
    }

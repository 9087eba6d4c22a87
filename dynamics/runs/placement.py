"""Where runs are done: on threads, a GPU or other machines, and with their finished parts kept on disk."""

import math
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import replace
from functools import lru_cache, partial
from os import PathLike
from typing import Any, TypedDict

import numpy as np

from dynamics.runs.checkpoints import Checkpoint
from dynamics.runs.plans import Plan
from dynamics.runs.programs import compiles, require_device
from dynamics.runs.runner import Flight, Runner, default_threads
from dynamics.runs.workers import Report, run_chunks
from dynamics.training import Training
from symbolic.formulas.numbers import whole

Job = Callable[[Flight], Sequence[Any]]  # gives arrays of numbers, with one row a run

_PART_WORK = 4e9  # steps times weights times rows: about a second
_FEWEST_PARTS = 16
_LONGEST_PART = 1 << 18
_LEAST_SUBMITTED = 64


class Placement(TypedDict, total=False):
    """The options that say where runs are done. On like processors, none of them changes a result."""

    threads: int | None
    device: str
    executor: Any
    checkpoint: str | PathLike[str] | None


def fill(
    columns: Sequence[Any],
    job: Job,
    training: Training,
    plan: Plan,
    *,
    threads: int | None = None,
    device: str = "cpu",
    executor: Any = None,
    checkpoint: str | PathLike[str] | None = None,
) -> None:
    """Write the job's answers for all the plan's runs into `columns`."""
    require_device(training.loss, device, here=executor is None)
    plan = replace(plan, device=device)

    def store(rows: slice, answers: Sequence[Any]) -> None:
        for column, answer in zip(columns, answers, strict=True):
            column[rows] = answer

    if executor is None and checkpoint is None:
        runner = Runner(training, plan, lone=math.prod(plan.shape) == 1)
        runner.fly_all(lambda flight, rows: store(rows, job(flight)), threads)
        return
    parts = _parts(training, plan)
    compute: Callable[[Plan, Report], list[Any]] = partial(_fly, job, training)
    if executor is None:
        at_once = default_threads(training.loss, plan) if threads is None else whole(threads, "threads")
    else:
        compute, at_once = _remote(executor, job, training)
    folder = None if checkpoint is None else Checkpoint(checkpoint, job, training, plan, parts)

    def work(runs: range, report: Report) -> None:
        answers = folder and folder.read(runs)
        if not answers:
            answers = compute(plan.part(runs), report)
            if folder:
                folder.write(runs, answers)
        store(slice(runs.start, runs.stop), answers)

    run_chunks(work, parts, at_once)


def _parts(training: Training, plan: Plan) -> list[range]:
    """They depend on the request alone, so that a sweep can resume on other hardware."""
    count, loss = math.prod(plan.shape), training.loss
    affordable = _PART_WORK / max(1, plan.steps * loss.size * loss.objective.rows)
    length = int(min(max(affordable, 16 if compiles(loss) else 1), _LONGEST_PART, math.ceil(count / _FEWEST_PARTS)))
    return [range(first, min(first + length, count)) for first in range(0, count, max(length, 1))]


def _fly(job: Job, training: Training, part: Plan, report: Report) -> list[Any]:
    runner, answers = Runner(training, part), list[Any]()
    chunks = runner.chunks(threads=1)
    for runs in chunks:
        answers.append(job(runner.launch(runs, lambda done: report((len(answers) + done) / len(chunks)))))
    return [np.concatenate(column) for column in zip(*answers, strict=True)]


def _remote(executor: Any, job: Job, training: Training) -> tuple[Callable[[Plan, Report], list[Any]], int]:
    """How to have a part done elsewhere, and how many to keep submitted."""
    import cloudpickle  # unlike pickle, it carries a method that was written in a script or a notebook

    at_once = _LEAST_SUBMITTED
    if hasattr(executor, "get_executor"):  # a Dask client
        at_once, executor = max(at_once, 2 * sum(executor.nthreads().values())), executor.get_executor(pure=False)
    if not hasattr(executor, "submit"):
        raise ValueError("This is not an executor; give one from concurrent.futures, or a Dask client.")
    packed = cloudpickle.dumps(training)

    def compute(part: Plan, report: Report) -> list[Any]:
        future = executor.submit(_fly_packed, job, packed, part)
        try:
            while not wait([future], timeout=0.2).done:
                report(0)
            return future.result()  # type: ignore[no-any-return]
        finally:
            future.cancel()

    return compute, at_once


_unpacked = lru_cache(maxsize=4)(pickle.loads)  # kernels live as long as their loss, so a worker compiles once


def _fly_packed(job: Job, packed: bytes, part: Plan) -> list[Any]:
    training = _unpacked(packed)
    require_device(training.loss, part.device)
    return _fly(job, training, part, lambda done: None)

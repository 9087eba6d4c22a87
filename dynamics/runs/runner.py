"""Takes runs from their starts to their outcomes, chunk by chunk."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dynamics.runs.convergence import TOLERANCE, Assessment, assess
from dynamics.runs.outcomes import endings
from dynamics.runs.plans import Plan
from dynamics.runs.programs import blank, compiles, kept, program, side_by_side, values_at
from dynamics.runs.stepping import End, Mode, Orders, Progress, Stop, beginning, stepping
from dynamics.runs.workers import Report, available_threads, run_chunks
from dynamics.training import Training, identity
from integrators.schedules import k as STEP
from symbolic import Loss
from symbolic.formulas.numbers import Floats, whole
from symbolic.kernels.programs import flatten, result_shape, unflatten
from symbolic.readings.arrays import ArrayOps
from symbolic.readings.randomness import uniform

_FRONT = 3  # the columns of `End` before its progress
_STEPS = Orders._fields.index("steps")
_CHUNK_VALUES = {"cpu": 40_000, "cuda": 1 << 23}  # a chunk's tables stay in the cache, or fill the GPU with threads
_WORTH_A_THREAD = 1_000_000  # steps times weights times rows


class Runner:
    """Holds a plan's programs. `lone` is for one run, which has the lanes to itself."""

    def __init__(self, training: Training, plan: Plan, record_every: int = 0, lone: bool = False) -> None:
        self.loss, self.plan, self.record_every, self.lone = training.loss, plan, record_every, lone
        self.training = training
        self.seeded = training.batches is not None
        mode = Mode(
            plan.time < math.inf, plan.tol is not None, plan.target_loss is not None, record_every > 0, plan.schedule
        )
        key = (identity(training.method), training.batches, tuple(plan.params), mode)
        start = (np.zeros(self.loss.size), Orders._make([0.0] * 7 + [blank(plan.params)]))
        memory = kept(self.loss, ("state", key), lambda: result_shape(beginning(training, mode), start)[0])
        self.shape = End(0.0, 0.0, 0.0, Progress(0.0, 0.0, 0.0, 0.0, start[0], memory))
        self.begin = None
        if flatten(memory).size:
            self.begin = program(
                self.loss, ("begin", key), lambda: (beginning(training, mode), start), lone, plan.steps
            )
        self.advance = program(
            self.loss,
            ("step", key),
            lambda: (stepping(training, mode), (self.shape.progress, start[1])),
            lone,
            plan.steps,
            plan.device,
        )

    def launch(self, runs: range, report: Report) -> "Flight":
        """A range of the plan's runs."""
        part = self.plan.part(runs)
        numbers = part.first + np.arange(len(runs))
        keys = uniform(ArrayOps(), np.random.default_rng(part.seed).random(), numbers) if self.seeded else 0.0
        return Flight(self, part.starts, part.dt, part.params, keys, report)

    def chunks(self, threads: int) -> list[range]:
        """Equal ones, and as many for each thread."""
        count, room = math.prod(self.plan.shape), _CHUNK_VALUES[self.plan.device]
        rounds = math.ceil(count * (flatten(self.shape).size + 3) / room / threads)
        length = max(1, math.ceil(count / max(1, rounds * threads)))
        return [range(first, min(first + length, count)) for first in range(0, count, length)]

    def fly_all(self, work: Callable[["Flight", slice], None], threads: int | None = None) -> None:
        """Call `work` on each chunk of the plan's runs, with its place among them, on all cores by default."""
        threads = default_threads(self.loss, self.plan) if threads is None else whole(threads, "threads")

        def fly(runs: range, report: Report) -> None:
            work(self.launch(runs, report), slice(runs.start, runs.stop))

        run_chunks(fly, self.chunks(threads), threads)


def default_threads(loss: Loss, plan: Plan) -> int:
    """All cores, unless the work is slight. BLAS has threads of its own, and a GPU is one device."""
    worthwhile = math.prod(plan.shape) * plan.steps * loss.size * loss.objective.rows > _WORTH_A_THREAD
    return available_threads() if worthwhile and compiles(loss) and plan.device == "cpu" else 1


class Flight:
    """Some runs under way. `end` is a live view of where they are, and may be written to between legs."""

    def __init__(
        self,
        runner: Runner,
        starts: Floats,
        dt: Any,
        params: Mapping[str, Any],
        keys: Any = 0.0,
        report: Report = lambda part: None,
    ) -> None:
        self.runner, self.starts, self.params, self.keys, self.report = runner, starts, params, keys, report
        self.dt = dt
        plan, count = runner.plan, len(starts)
        limits = (plan.tol or 0.0, plan.target_loss or 0.0, dt, plan.steps, plan.time)
        self.orders = side_by_side(count, *limits, keys, runner.record_every, *params.values())
        begun = runner.begin(np.hstack([starts, self.orders])).results if runner.begin else np.zeros((count, 1))
        self.table = side_by_side(count, Stop.FINISHED, math.inf, 0, 0, 0, begun[:, -1], 0, starts, begun[:, :-1])
        self.end: End = unflatten(runner.shape, self.table)
        self.logs = [np.empty((0, 1 + runner.loss.size))]  # of a recorded run: time and weights

    @property
    def points(self) -> Floats:
        """The weights followed by the method's state: the space that the map acts on."""
        return self.table[:, _FRONT + Progress._fields.index("w") :]

    @property
    def healthy(self) -> Any:
        return self.end.stop <= Stop.PAUSED

    def advance(self, until: int, going: Any = True) -> None:
        """Take the runs that are healthy, and among `going`, on to this step."""
        going = going & self.healthy & (self.end.progress.steps < until)
        rows, waiting, plan = slice(None) if going.all() else going, int(going.sum()), self.runner.plan
        if not waiting:
            return
        before = float(self.end.progress.steps[rows].mean()) / plan.steps if until < plan.steps else 0

        def pulse(finished: int, states: Floats) -> None:
            parts = states[:, 1] / plan.time if plan.time < math.inf else states[:, 0] / until
            done = (len(going) - waiting + finished + float(parts.sum())) / len(going)
            self.report(max(before, done * until / plan.steps))

        self.orders[:, _STEPS] = until
        self.table[rows], log = self.runner.advance(np.hstack([self.table[rows, _FRONT:], self.orders[rows]]), pulse)
        self.logs += [log] * bool(log.size)
        self.report(until / plan.steps * float(np.mean(self.end.stop != Stop.PAUSED)))

    def step_size(self) -> float:
        """That of the first run's next step."""
        ops, plan = ArrayOps({name: value[0] for name, value in self.params.items()}), self.runner.plan
        return float(
            plan.dt.flat[0]
            if plan.schedule is None
            else ops.evaluate([plan.schedule], {STEP: self.end.progress.steps[0]})[0]
        )

    def losses(self) -> Floats:
        return values_at(self.runner.loss, self.end.progress.w, self.params)

    def assess(self, weights: Floats, rows: Any = slice(None)) -> Assessment:
        params = {name: value[rows] for name, value in self.params.items()}
        return assess(self.runner.loss, weights[rows], params, self.runner.plan.tol or TOLERANCE, self.runner.lone)

    def endings(self, final: Assessment) -> Any:
        """Each run's index into the outcomes and their reasons."""
        tol, partial = self.runner.plan.tol or TOLERANCE, self.runner.loss.is_partial
        return endings(self.starts, self.end, final, tol, partial, lambda rows: self.assess(self.starts, rows).loss)

    def land(self, going: Any = True) -> Assessment:
        """Take the runs to the plan's end, or until they have arrived."""
        plan = self.runner.plan
        self.advance(plan.steps, going)
        final = np.array(self.assess(self.end.progress.w))
        while (going := (self.end.stop == Stop.PAUSED) & ~(Assessment(*final).distance <= (plan.tol or 0))).any():
            # A small gradient that has not arrived, as on a plateau, must shrink before it is judged again.
            self.orders[going, 0] = np.fmin(self.orders[going, 0], Assessment(*final).slope[going]) / 2
            self.advance(plan.steps, going)
            final[:, going] = self.assess(self.end.progress.w, going)
        return Assessment(*final)

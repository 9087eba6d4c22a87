"""One turn of a run: take a step, count it, and see whether the run is over."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import sympy

from dynamics.fields.numeric import LossField
from dynamics.training import Training
from integrators.contract import take_step
from integrators.schedules import k as STEP
from symbolic.formulas.objective import FormulaObjective
from symbolic.formulas.stable import has_bounded_domain
from symbolic.kernels.programs import Body, Turn
from symbolic.readings.ops import Ops, Value
from symbolic.readings.trees import map_tree

_OVERFLOW = 1e300  # of the weights' squared length
_SLACK = 1e-6  # a time within this part of a step from the end is the end
_NEGLIGIBLE = 1e-10  # of the time so far
_WORK_A_STEP = 200
_MAX_IDLE_TURNS = 500


class Stop(IntEnum):
    FINISHED = 0
    PAUSED = 1  # the gradient is small enough to look closer
    OVERFLOW = 2
    UNDEFINED = 3
    STEP_FAILED = 4
    STALLED = 5
    OUT_OF_STEPS = 6
    BAD_SCHEDULE = 7


class Progress(NamedTuple):
    """What a run has done."""

    steps: Any
    time: Any
    evaluations: Any
    idle: Any  # recent attempts that hardly advanced the time
    w: Any
    memory: Any  # the method's state


class Orders(NamedTuple):
    """What a run is told."""

    pause_below: Any
    target_loss: Any
    dt: Any
    steps: Any
    time: Any
    key: Any
    record_every: Any
    params: Any


class End(NamedTuple):
    stop: Any
    moved: Any  # by the last step
    last_dt: Any
    progress: Progress


@dataclass(frozen=True)
class Mode:
    """The choices that change a run's code. All else is a number given at run time."""

    timed: bool
    pauses: bool
    aims: bool
    records: bool
    schedule: sympy.Expr | None

    def step_size(self, ops: Ops, orders: Orders, step: Value) -> Value:
        return orders.dt if self.schedule is None else ops.evaluate([self.schedule], {STEP: step})[0]


def _field(training: Training, ops: Ops, orders: Orders, step: Value) -> LossField:
    ops.params = orders.params
    if not training.batches:
        return LossField(training.loss, ops)
    batch = training.batches.batch(ops, training.loss.objective.rows, step, orders.key)
    return LossField(training.batched_loss, ops, batch)


def beginning(training: Training, mode: Mode) -> Body:
    """Gives the method's first state, and the gradients that this took."""

    def body(ops: Ops, state: tuple[Value, Orders]) -> Turn:
        w, orders = state
        field = _field(training, ops, orders, ops.const(0))
        memory = training.method.init(field, w, mode.step_size(ops, orders, ops.const(0)))
        return Turn((memory, ops.tally))

    return body


def stepping(training: Training, mode: Mode) -> Body:
    adaptive = getattr(training.method, "adaptive", False)
    objective = training.loss.objective
    may_leave = isinstance(objective, FormulaObjective) and has_bounded_domain(objective.formulas[0])

    def body(ops: Ops, state: tuple[Progress, Orders]) -> Turn:
        old, orders = state
        field = _field(training, ops, orders, old.steps)
        remaining = orders.time - old.time
        dt = asked = remaining if adaptive else mode.step_size(ops, orders, old.steps)
        if mode.timed and not adaptive:
            dt = ops.where(remaining < (1 - _SLACK) * asked, remaining, asked)
        w, memory, elapsed, ok = take_step(training.method, field, old.w, old.memory, dt)
        faults = [(~ops.where(ok, np.True_, np.False_), Stop.STEP_FAILED)]

        steps, time, idle = old.steps + 1, old.time + elapsed, old.idle
        if elapsed is not dt:
            steps = old.steps + ops.where(elapsed > 0, 1, 0)
            idle = ops.where(elapsed > _NEGLIGIBLE * time, 0.99 * idle, idle + 1)
            faults.append((idle > _MAX_IDLE_TURNS, Stop.STALLED))
        elif mode.schedule is None:
            time = steps * asked  # a running sum would drift
        else:
            w = ops.where(dt > 0, w, old.w)
            faults = [(~(asked >= 0), Stop.BAD_SCHEDULE), (faults[0][0] & (dt > 0), Stop.STEP_FAILED)]
        done = steps >= orders.steps
        if adaptive and mode.timed:  # the limit on steps is one on work, and implicit steps can be dear
            done |= old.evaluations > _WORK_A_STEP * orders.steps
        stop: Value = float(Stop.FINISHED)
        if mode.timed:
            arrived = orders.time - time <= (1e-15 * time if adaptive else _SLACK * asked)
            time = ops.where(arrived, orders.time, time)
            done, stop = done | arrived, ops.where(arrived, stop, float(Stop.OUT_OF_STEPS))
        if mode.aims:
            solved = LossField(training.loss, ops).value(w) <= orders.target_loss
            done, stop = done | solved, ops.where(solved, float(Stop.FINISHED), stop)
        new = Progress(steps, time, old.evaluations + ops.tally, idle, w, memory)
        if mode.pauses:
            rate = field.rate(old.w)
            stop = ops.where(done, stop, float(Stop.PAUSED))
            done |= ops.dot(rate, rate) < orders.pause_below * orders.pause_below

        size = ops.dot(w, w)
        broken = ~(size < _OVERFLOW)
        # Where the loss is defined everywhere, only overflow makes a NaN.
        undefined = ~(size >= 0) & (ops.dot(old.w, old.w) < 1e20) & training.loss.is_partial
        if may_leave:  # the gradient can be finite where the loss is undefined, as for log(w)
            outside = ~(ops.abs(field.value(w)) >= 0)
            broken, undefined = broken | outside, undefined | (outside & (size < 1e20))
        cause = ops.where(undefined, float(Stop.UNDEFINED), float(Stop.OVERFLOW))
        failed = broken
        stop = ops.where(broken, cause, stop)
        for happened, reason in reversed(faults):
            failed, stop = failed | happened, ops.where(happened & ~undefined, float(reason), stop)
        kept = map_tree(lambda before, after: ops.where(failed, before, after), old, new)
        end = End(stop, ops.largest(ops.abs(w - old.w)), elapsed, kept)
        log = None
        if mode.records:
            due = ops.equal(steps, orders.record_every * ops.primitive("floor", steps / orders.record_every))
            log = (due & (steps > old.steps) & ~failed, (time, w))
        return Turn(end, (new, orders), done | failed, log)

    return body

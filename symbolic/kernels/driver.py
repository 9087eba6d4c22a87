"""The loop around a recorded turn. When a lane's run ends, the lane takes the next run that waits."""

from collections.abc import Sequence

from symbolic.kernels.graph import Node
from symbolic.kernels.lowering import Function, Module

# `lanes` holds one vector for each of: live, done, the state's columns, the result's columns.
# `control` holds: runs handed out, rows logged, then the run in each lane.
_SWAP = """
define internal i1 @swap(ptr %rows, ptr %results, i64 %count, ptr %lanes, ptr %control) noinline {{
entry:
  br label %lane
lane:
  %i = phi i64 [0, %entry], [%following, %next]
  %any = phi i1 [false, %entry], [%busy, %next]
  %live.at = getelementptr double, ptr %lanes, i64 %i
  %done.at = getelementptr double, ptr %live.at, i64 {width}
  %state.at = getelementptr double, ptr %done.at, i64 {width}
  %result.at = getelementptr [{width} x double], ptr %state.at, i64 {inputs}
  %run.at = getelementptr [2 x i64], ptr %control, i64 1, i64 %i
  %live = load double, ptr %live.at
  %done = load double, ptr %done.at
  %is.live = fcmp one double %live, 0.0
  %is.done = fcmp one double %done, 0.0
  br i1 %is.live, label %check, label %vacant
check:
  br i1 %is.done, label %write, label %next
write:
  %w = phi i64 [0, %check], [%w.next, %write]
  %run = load i64, ptr %run.at
  %w.from = getelementptr [{width} x double], ptr %result.at, i64 %w
  %w.to = getelementptr [{outputs} x double], ptr %results, i64 %run, i64 %w
  %w.value = load double, ptr %w.from
  store double %w.value, ptr %w.to
  %w.next = add i64 %w, 1
  %w.more = icmp ult i64 %w.next, {outputs}
  br i1 %w.more, label %write, label %vacant
vacant:
  store double 0.0, ptr %live.at
  %waiting = load i64, ptr %control
  %is.waiting = icmp ult i64 %waiting, %count
  br i1 %is.waiting, label %take, label %next
take:
  %handed = add i64 %waiting, 1
  store i64 %handed, ptr %control
  store i64 %waiting, ptr %run.at
  store double 1.0, ptr %live.at
  br label %read
read:
  %r = phi i64 [0, %take], [%r.next, %read]
  %r.from = getelementptr [{inputs} x double], ptr %rows, i64 %waiting, i64 %r
  %r.to = getelementptr [{width} x double], ptr %state.at, i64 %r
  %r.value = load double, ptr %r.from
  store double %r.value, ptr %r.to
  %r.next = add i64 %r, 1
  %r.more = icmp ult i64 %r.next, {inputs}
  br i1 %r.more, label %read, label %next
next:
  %busy = phi i1 [true, %check], [%any, %vacant], [true, %read]
  %following = add i64 %i, 1
  %more = icmp ult i64 %following, {width}
  br i1 %more, label %lane, label %end
end:
  ret i1 %busy
}}
"""
_ARGUMENTS = "ptr %rows, ptr %results, i64 %count, ptr %lanes, ptr %control"
RUN = f"i32 @run({_ARGUMENTS}, ptr noalias %data, ptr noalias %log, i64 %fuel)"
STATE = 2  # where the state starts in `lanes`


def write_driver(
    module: Module,
    width: int,
    inputs: Sequence[Node],
    state: Sequence[Node],
    done: Node,
    result: Sequence[Node],
    log: Sequence[Node],
) -> str:
    """The IR of `run`, which takes up to `%fuel` turns and says whether work remains.

    `log` is empty, or a condition followed by the values to append to `%log` when it holds.
    """
    module.parts["swap"] = _SWAP.format(width=width, inputs=len(inputs), outputs=len(result))
    run = Function(module, width)
    changing = [index for index, node in enumerate(inputs) if state[index] is not node]
    with run.repeat(["i64"], ["%fuel"]) as ((fuel,), outer):
        busy = run.emit(f"call i1 @swap({_ARGUMENTS})")
        run.lines += [f"br i1 {busy}, label %work, label %finished", "finished:", "ret i32 0"]
        run.start_block("work")
        live = run.load("%lanes", 0, is_condition=True)
        names = {node: run.load("%lanes", STATE + index, node.is_condition) for index, node in enumerate(inputs)}
        types = ["i64", *(run.type(inputs[index]) for index in changing)]
        with run.repeat(types, [fuel, *(names[inputs[index]] for index in changing)]) as (variables, inner):
            names.update(zip((inputs[index] for index in changing), variables[1:], strict=True))
            ended, *following = run.values([done, *(state[index] for index in changing)], names)
            if log:
                _append(run, run.values(log, names))
            fuel = run.emit(f"sub i64 {variables[0]}, 1")
            fuelled = run.emit(f"icmp sgt i64 {fuel}, 0")
            any_ended = run.any(run.emit(f"and {run.vector('i1')} {ended}, {live}"))
            inner += [run.emit(f"select i1 {any_ended}, i1 false, i1 {fuelled}"), fuel, *following]
        # What only the result needs is computed here, outside the hot loop.
        run.store("%lanes", 1, ended, is_condition=True)
        for index, value in zip(changing, following, strict=True):
            run.store("%lanes", STATE + index, value, inputs[index].is_condition)
        for index, (node, value) in enumerate(zip(result, run.values(result, names), strict=True)):
            run.store("%lanes", STATE + len(inputs) + index, value, node.is_condition)
        outer += [fuelled, fuel]
    run.lines.append("ret i32 1")
    module.parts["run"] = run.define(RUN)
    return str(module)


def _append(run: Function, values: Sequence[str]) -> None:
    """Write a row of the log, and keep it only if its condition holds."""
    keep, *row = values
    counter = run.slot("%control", 1)
    logged = run.emit(f"load i64, ptr {counter}")
    address = run.slot("%log", run.emit(f"mul i64 {logged}, {len(row)}"))
    for index, value in enumerate(row):
        run.store(address, index, value)
    kept = run.emit(f"add i64 {logged}, " + run.emit(f"zext i1 {run.any(keep)} to i64"))
    run.lines.append(f"store i64 {kept}, ptr {counter}")

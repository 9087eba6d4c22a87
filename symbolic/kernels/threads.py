"""The loop around a recorded turn on a GPU, where each thread takes one run."""

from symbolic.kernels.lowering import Function, Module
from symbolic.kernels.programs import Recording

# `states` and `results` have a row for each run, and `queue` lists the `count` runs to advance.
# A run that uses up its fuel joins `later` and adds to `left`, so that the next launch has no idle threads.
_ARGUMENTS = (
    "ptr noalias %states, ptr noalias %results, ptr noalias readonly %data, "
    "ptr noalias readonly %queue, ptr noalias %later, ptr noalias %left, i64 %count, i64 %fuel"
)


def write_thread(module: Module, turn: Recording) -> str:
    """The IR of `run`, which takes up to `%fuel` turns of one run."""
    run, inputs = Function(module, 1), turn.inputs
    place = _thread_number(run)
    _branch(run, run.emit(f"icmp ult i64 {place}, %count"), "work", "idle")
    number = run.emit(f"load i64, ptr {run.slot('%queue', place)}")
    row = run.slot("%states", run.emit(f"mul i64 {number}, {len(inputs)}"))
    names = {node: run.load(row, index, node.is_condition) for index, node in enumerate(inputs)}
    changing = [index for index, node in enumerate(inputs) if turn.state[index] is not node]
    types = ["i64", *(run.type(inputs[index]) for index in changing)]
    with run.repeat(types, ["%fuel", *(names[inputs[index]] for index in changing)]) as (variables, ending):
        names.update(zip((inputs[index] for index in changing), variables[1:], strict=True))
        done, *following = run.values([turn.done, *(turn.state[index] for index in changing)], names)
        ended, fuel = run.any(done), run.emit(f"sub i64 {variables[0]}, 1")
        fuelled = run.emit(f"icmp sgt i64 {fuel}, 0")
        ending += [run.emit(f"select i1 {ended}, i1 false, i1 {fuelled}"), fuel, *following]

    _branch(run, ended, "finished", "paused")
    results = run.slot("%results", run.emit(f"mul i64 {number}, {len(turn.result)}"))
    for index, (node, value) in enumerate(zip(turn.result, run.values(turn.result, names), strict=True)):
        run.store(results, index, value, node.is_condition)
    run.lines.append("ret void")

    run.start_block("paused")
    for index, value in zip(changing, following, strict=True):
        run.store(row, index, value, inputs[index].is_condition)
    ticket = run.emit("atomicrmw add ptr %left, i64 1 monotonic")
    run.lines += [f"store i64 {number}, ptr {run.slot('%later', ticket)}", "ret void", "idle:", "ret void"]
    module.parts["run"] = run.define(f"ptx_kernel void @run({_ARGUMENTS})")
    return str(module)


def _branch(run: Function, condition: str, then: str, otherwise: str) -> None:
    run.lines.append(f"br i1 {condition}, label %{then}, label %{otherwise}")
    run.start_block(then)


def _thread_number(run: Function) -> str:
    def read(register: str) -> str:
        name = f"llvm.nvvm.read.ptx.sreg.{register}.x"
        run.module.parts[name] = f"declare i32 @{name}()"
        return run.emit("zext i32 " + run.emit(f"call i32 @{name}()") + " to i64")

    first = run.emit(f"mul i64 {read('ctaid')}, {read('ntid')}")
    return run.emit(f"add i64 {first}, {read('tid')}")

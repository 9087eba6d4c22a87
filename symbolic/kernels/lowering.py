"""Writes a recorded graph as LLVM IR on vectors, one run in each lane."""

import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

from symbolic.kernels.graph import Node, Region, needed

# Rows are summed in this many interleaved parts at every width, so that the lanes never change a result.
PARTS = 8
# A subroutine is copied into its callers while the extra copies stay under this many nodes.
INLINE_BUDGET = 1_200

_ARITHMETIC = {"add": "fadd", "mul": "fmul", "div": "fdiv", "and": "and", "or": "or"}
_COMPARISONS = {"less": "fcmp olt", "at_most": "fcmp ole", "equal": "fcmp oeq"}
_INTRINSICS = {"fma": "fmuladd", "abs": "fabs", "sqrt": "sqrt", "floor": "floor"}

Names = dict[Node, Any]  # where each node's value is; a region's use has a list


class Module:
    """The functions and declarations of one kernel. With `spare_lanes`, a sum at width 1 spreads its rows over them."""

    def __init__(self, roots: Iterable[Node], spare_lanes: bool = True) -> None:
        self.spare_lanes = spare_lanes
        self.parts: dict[Any, str] = {}
        self.uses: Counter[Region] = Counter()
        self.size = self._survey(needed(roots))

    def _survey(self, nodes: Sequence[Node]) -> int:
        size = len(nodes)
        for node in nodes:
            if node.op in ("call", "loop", "sum"):
                region = node.detail[0]
                self.uses[region] += 1
                size += self._survey(region.nodes) if self.uses[region] == 1 else 0
        return size

    def inlines(self, region: Region) -> bool:
        simple = not any(node.op in ("call", "loop", "sum") for node in region.nodes)
        return self.uses[region] == 1 or (simple and (self.uses[region] - 1) * len(region.nodes) <= INLINE_BUDGET)

    def __str__(self) -> str:
        # On a stack that happens to be misaligned, spilled vectors straddle cache lines and a kernel is 30% slower.
        attributes = 'attributes #0 = { nounwind alignstack=64 "prefer-vector-width"="512" }'
        return "\n".join([*self.parts.values(), attributes])


class Function:
    """One LLVM function being written. `%data` points at the tables."""

    def __init__(self, module: Module, width: int) -> None:
        self.module, self.width = module, width
        self.lines: list[str] = []
        self.stack: list[str] = []
        self.block = "entry"
        self.row_numbers: dict[str, tuple[str, bool]] = {}  # a sum's position: (row, runs across lanes)
        self._names = count()

    def define(self, signature: str) -> str:
        return "\n".join([f"define {signature} #0 {{", "entry:", *self.stack, *self.lines, "}"])

    def vector(self, element: str = "double") -> str:
        return f"<{self.width} x {element}>"

    def type(self, node: Node) -> str:
        return self.vector("i1" if node.is_condition else "double")

    def fresh(self) -> str:
        return f"v{next(self._names)}"

    def emit(self, instruction: str) -> str:
        name = "%" + self.fresh()
        self.lines.append(f"{name} = {instruction}")
        return name

    def start_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def constant(self, value: float) -> str:
        return f"splat (double 0x{struct.pack('>d', value).hex()})"

    def spread(self, scalar: str) -> str:
        first = self.emit(f"insertelement {self.vector()} poison, double {scalar}, i32 0")
        return self.first_lane(first, self.vector())

    def first_lane(self, value: str, source: str) -> str:
        return self.emit(f"shufflevector {source} {value}, {source} poison, {self.vector('i32')} zeroinitializer")

    def any(self, condition: str) -> str:
        mask = self.emit(f"bitcast {self.vector('i1')} {condition} to i{self.width}")
        return self.emit(f"icmp ne i{self.width} {mask}, 0")

    def slot(self, memory: str, index: int | str) -> str:
        return self.emit(f"getelementptr double, ptr {memory}, i64 {index}")

    def load(self, memory: str, index: int, is_condition: bool = False) -> str:
        value = self.emit(f"load {self.vector()}, ptr {self.slot(memory, index * self.width)}, align 8")
        return self.emit(f"fcmp one {self.vector()} {value}, zeroinitializer") if is_condition else value

    def store(self, memory: str, index: int, value: str, is_condition: bool = False) -> None:
        if is_condition:
            value = self.emit(f"uitofp {self.vector('i1')} {value} to {self.vector()}")
        self.lines.append(f"store {self.vector()} {value}, ptr {self.slot(memory, index * self.width)}, align 8")

    @contextmanager
    def repeat(self, types: Sequence[str], start: Sequence[str]) -> Iterator[tuple[list[str], list[str]]]:
        """A do-while loop. Gives its variables, and a list to fill with `[go again, *next values]`."""
        before, body, after = self.block, self.fresh(), self.fresh()
        variables = ["%" + self.fresh() for _ in start]
        self.lines.append(f"br label %{body}")
        self.start_block(body)
        head = len(self.lines)
        ending: list[str] = []
        yield variables, ending
        self.lines[head:head] = [
            f"{name} = phi {kind} [{first}, %{before}], [{following}, %{self.block}]"
            for name, kind, first, following in zip(variables, types, start, ending[1:], strict=True)
        ]
        self.lines.append(f"br i1 {ending[0]}, label %{body}, label %{after}")
        self.start_block(after)

    def values(self, roots: Sequence[Node], names: Names) -> list[str]:
        """Compute whatever the roots need that `names` lacks."""
        for node in needed(roots, names):
            names[node] = self._compute(node, [names[argument] for argument in node.args])
        return [names[root] for root in roots]

    def _inside(self, region: Region, args: Sequence[str]) -> list[str]:
        return self.values(region.results, dict(zip(region.inputs + region.captured, args, strict=True)))

    def _compute(self, node: Node, args: list[Any]) -> Any:
        op, doubles = node.op, self.vector()
        if op == "constant":
            return f"splat (i1 {int(node.detail)})" if node.is_condition else self.constant(node.detail)
        if op in _ARITHMETIC or op in _COMPARISONS:
            return self.emit(f"{(_ARITHMETIC | _COMPARISONS)[op]} {self.type(node.args[0])} {args[0]}, {args[1]}")
        if op.startswith("bit_"):
            a, b = (self.emit(f"bitcast {doubles} {x} to {self.vector('i64')}") for x in args)
            result = self.emit(f"{op.removeprefix('bit_')} {self.vector('i64')} {a}, {b}")
            return self.emit(f"bitcast {self.vector('i64')} {result} to {doubles}")
        match op:
            case "neg":
                return self.emit(f"fneg {doubles} {args[0]}")
            case "not":
                return self.emit(f"xor {self.type(node)} {args[0]}, splat (i1 1)")
            case "where":
                kind = self.type(node)
                return self.emit(f"select {self.vector('i1')} {args[0]}, {kind} {args[1]}, {kind} {args[2]}")
            case "pick":
                return args[0][node.detail]
            case "load":
                return self._table_entry(args[0], *node.detail)
            case "call" | "loop" | "sum":
                return getattr(self, "_" + op)(*node.detail, args)
        name = f"llvm.{_INTRINSICS[op]}.v{self.width}f64" if op in _INTRINSICS else self._libm(op, len(args))
        self.module.parts.setdefault(name, f"declare {doubles} @{name}({', '.join([doubles] * len(args))})")
        return self.emit(f"call {doubles} @{name}({', '.join(f'{doubles} {x}' for x in args)})")

    def _libm(self, op: str, arity: int) -> str:
        """A function that calls the C library's on each lane."""
        name, doubles = f"lanewise.{op}.{self.width}", self.vector()
        if name not in self.module.parts:
            self.module.parts[op] = f"declare double @{op}({', '.join(['double'] * arity)})"
            helper, result = Function(self.module, self.width), "poison"
            for lane in range(self.width):
                args = [helper.emit(f"extractelement {doubles} %x{i}, i32 {lane}") for i in range(arity)]
                value = helper.emit(f"call double @{op}({', '.join('double ' + x for x in args)})")
                result = helper.emit(f"insertelement {doubles} {result}, double {value}, i32 {lane}")
            helper.lines.append(f"ret {doubles} {result}")
            inputs = ", ".join(f"{doubles} %x{i}" for i in range(arity))
            self.module.parts[name] = helper.define(f"internal {doubles} @{name}({inputs})")
        return name

    def _table_entry(self, index: str, start: int, rows: int) -> str:
        column, doubles = self.slot("%data", start), self.vector()
        if index in self.row_numbers:
            row, across = self.row_numbers[index]
            address = self.slot(column, row)
            return self.load(address, 0) if across else self.spread(self.emit(f"load double, ptr {address}"))
        # An idle lane may hold any index, so it is kept inside the table.
        integers = self.vector("i32")
        whole = self.emit(f"freeze {integers} " + self.emit(f"fptosi {doubles} {index} to {integers}"))
        inside = self.emit(f"icmp ult {integers} {whole}, splat (i32 {rows})")
        safe = self.emit(f"select {self.vector('i1')} {inside}, {integers} {whole}, {integers} zeroinitializer")
        result = "poison"
        for lane in range(self.width):
            row = self.emit("zext i32 " + self.emit(f"extractelement {integers} {safe}, i32 {lane}") + " to i64")
            value = self.emit(f"load double, ptr {self.slot(column, row)}")
            result = self.emit(f"insertelement {doubles} {result}, double {value}, i32 {lane}")
        return result

    def _call(self, region: Region, _: int, args: list[str]) -> list[str]:
        if self.module.inlines(region):
            return self._inside(region, args)
        inputs = region.inputs + region.captured
        name = f"subroutine.{list(self.module.uses).index(region)}.{self.width}"
        if name not in self.module.parts:
            callee = Function(self.module, self.width)
            results = callee._inside(region, [callee.load("%in", i, x.is_condition) for i, x in enumerate(inputs)])
            for index, (node, value) in enumerate(zip(region.results, results, strict=True)):
                callee.store("%out", index, value, node.is_condition)
            callee.lines.append("ret void")
            self.module.parts[name] = callee.define(
                f"internal void @{name}(ptr noalias %in, ptr noalias %out, ptr %data)"
            )
        given, taken = f"%{name}.in", f"%{name}.out"
        for memory, size in ((given, len(inputs)), (taken, len(region.results))):
            if (line := f"{memory} = alloca double, i64 {size * self.width}, align 64") not in self.stack:
                self.stack.append(line)
        for index, (node, value) in enumerate(zip(inputs, args, strict=True)):
            self.store(given, index, value, node.is_condition)
        self.lines.append(f"call void @{name}(ptr {given}, ptr {taken}, ptr %data)")
        return [self.load(taken, index, node.is_condition) for index, node in enumerate(region.results)]

    def _loop(self, region: Region, limit: int, args: list[str]) -> list[str]:
        """The first variable marks the lanes that are still going."""
        start, captured = args[: len(region.inputs)], args[len(region.inputs) :]
        types = [self.type(node) for node in region.inputs]
        going = self.any(start[0]) if limit else "false"
        before, entered, after = self.block, self.fresh(), self.fresh()
        self.lines.append(f"br i1 {going}, label %{entered}, label %{after}")
        self.start_block(entered)
        with self.repeat(["i64", *types], ["0", *start]) as ((turns, *state), ending):
            results = self._inside(region, state + captured)
            turns = self.emit(f"add i64 {turns}, 1")
            allowed = self.emit(f"icmp ult i64 {turns}, {limit}")
            ending += [self.emit(f"and i1 {allowed}, {self.any(results[0])}"), turns, *results]
        left = self.block
        self.lines.append(f"br label %{after}")
        self.start_block(after)
        return [
            self.emit(f"phi {kind} [{first}, %{before}], [{last}, %{left}]")
            for kind, first, last in zip(types, start, results, strict=True)
        ]

    def _sum(self, region: Region, rows: int, captured: list[str]) -> list[str]:
        if self.width == 1 and self.module.spare_lanes:
            return self._sum_across_lanes(region, rows, captured)
        zeros = ["zeroinitializer"] * len(region.results)
        with self.repeat(["i64", *[self.vector()] * len(zeros)], ["0", *zeros]) as ((part, *totals), ending):
            sums = self._sum_part(region, rows, captured, part, across=False)
            totals = [self.emit(f"fadd {self.vector()} {a}, {b}") for a, b in zip(totals, sums, strict=True)]
            part = self.emit(f"add i64 {part}, 1")
            ending += [self.emit(f"icmp ult i64 {part}, {min(PARTS, rows)}"), part, *totals]
        return totals

    def _sum_across_lanes(self, region: Region, rows: int, captured: list[str]) -> list[str]:
        """A lone run leaves the lanes free, so each takes one part of the rows."""
        self.width = PARTS
        wide = [
            self.first_lane(value, "<1 x i1>" if node.is_condition else "<1 x double>")
            for node, value in zip(region.captured, captured, strict=True)
        ]
        sums = self._sum_part(region, rows, wide, "0", across=True)
        doubles, reduce = self.vector(), f"llvm.vector.reduce.fadd.v{PARTS}f64"
        self.module.parts[reduce] = f"declare double @{reduce}(double, {doubles})"
        self.width = 1
        return [self.spread(self.emit(f"call double @{reduce}(double 0.0, {doubles} {x})")) for x in sums]

    def _sum_part(self, region: Region, rows: int, captured: list[str], first: str, across: bool) -> list[str]:
        """The sum over every `PARTS`-th row from `first` on."""
        doubles, zeros = self.vector(), ["zeroinitializer"] * len(region.results)
        with self.repeat(["i64", *[doubles] * len(zeros)], [first, *zeros]) as ((row, *sums), ending):
            position = self.spread(self.emit(f"sitofp i64 {row} to double"))
            if across:
                offsets = ", ".join(f"double {lane}.0" for lane in range(PARTS))
                position = self.emit(f"fadd {doubles} {position}, <{offsets}>")
            self.row_numbers[position] = (row, across)
            results = self._inside(region, [position, *sums, *captured])
            if across and rows % PARTS:
                inside = self.emit(f"fcmp olt {doubles} {position}, {self.constant(rows)}")
                results = [
                    self.emit(f"select {self.vector('i1')} {inside}, {doubles} {new}, {doubles} {old}")
                    for new, old in zip(results, sums, strict=True)
                ]
            row = self.emit(f"add i64 {row}, {PARTS}")
            ending += [self.emit(f"icmp ult i64 {row}, {rows}"), row, *results]
        return results

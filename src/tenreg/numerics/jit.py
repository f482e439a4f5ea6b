"""Turning a Python function into machine code for this processor's vector registers.

The function runs once, on symbols, and what it does with them is recorded: a loop over
`Code.range` becomes a loop in the result, and a plain Python loop is unrolled. This uses numba's
code generator, llvmlite, directly. That takes milliseconds where loading numba takes a second.
"""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partialmethod
from inspect import signature
from itertools import count
from typing import Any

import numpy as np
from llvmlite import binding, ir

binding.initialize_native_target()
binding.initialize_native_asmprinter()
try:
    _FEATURES = binding.get_host_cpu_features().flatten()
except RuntimeError:
    # Some systems do not list them; there the processor's name implies them.
    _FEATURES = ""
_MACHINE = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
    binding.get_host_cpu_name(), _FEATURES, opt=1, jit=True
)
_ENGINE = binding.create_mcjit_compiler(binding.parse_assembly(""), _MACHINE)
_LOCK, _NUMBERS = threading.Lock(), count()
#: The size of a vector register, and how many there are.
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
REGISTERS = (
    32 if "+avx512f" in _FEATURES or _MACHINE.triple.startswith(("arm64", "aarch64")) else 16
)

_INDEX, _SMALL = ir.IntType(64), ir.IntType(32)
_FLOATS = {4: ir.FloatType(), 8: ir.DoubleType()}


class Symbol:
    """An integer, a float or a register of floats, known only when the code runs."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def _like(self, other: Any) -> Any:
        return other.value if isinstance(other, Symbol) else self.value.type(other)

    def _apply(self, operation: str, other: Any) -> Symbol:
        operands = self.value, self._like(other)
        if self.value.type == _INDEX:
            return Symbol(self.builder, getattr(self.builder, operation)(*operands))
        fused = getattr(self.builder, "f" + operation)(*operands, flags=["contract"])
        return Symbol(self.builder, fused)

    def _compare(self, relation: str, other: Any) -> Symbol:
        whole = self.value.type == _INDEX
        compare = self.builder.icmp_signed if whole else self.builder.fcmp_ordered
        return Symbol(self.builder, compare(relation, self.value, self._like(other)))

    __add__ = __radd__ = partialmethod(_apply, "add")
    __mul__ = __rmul__ = partialmethod(_apply, "mul")
    __sub__, __truediv__ = partialmethod(_apply, "sub"), partialmethod(_apply, "div")
    __lt__, __gt__ = partialmethod(_compare, "<"), partialmethod(_compare, ">")

    def unless(self, condition: Symbol, other: Any) -> Symbol:
        """Return `other` if a comparison holds, and else this."""
        chosen = self.builder.select(condition.value, self._like(other), self.value)
        return Symbol(self.builder, chosen)

    def at_most(self, limit: Any) -> Symbol:
        """Return the smaller of two numbers."""
        return self.unless(self > limit, limit)

    def at_least(self, limit: Any) -> Symbol:
        """Return the larger of two numbers."""
        return self.unless(self < limit, limit)

    def root(self) -> Symbol:
        """Return the square root of a float."""
        function = self.builder.module.declare_intrinsic("llvm.sqrt", [self.value.type])
        return Symbol(self.builder, self.builder.call(function, [self.value]))

    def spread(self, lanes: int) -> Symbol:
        """Return a register that holds this float in every lane."""
        empty = ir.VectorType(self.value.type, lanes)(None)
        first = self.builder.insert_element(empty, self.value, _SMALL(0))
        return Symbol(self.builder, first)._shuffled([0] * lanes)

    def total(self) -> Symbol:
        """Return the sum of a register's lanes."""
        half = self.value.type.count // 2
        if not half:
            return Symbol(self.builder, self.builder.extract_element(self.value, _SMALL(0)))
        return (self._shuffled(range(half)) + self._shuffled(range(half, 2 * half))).total()

    def _shuffled(self, lanes: Any, other: Symbol | None = None) -> Symbol:
        order, second = ir.VectorType(_SMALL, len(lanes))(list(lanes)), (other or self).value
        return Symbol(self.builder, self.builder.shuffle_vector(self.value, second, order))


def totals(registers: list[Symbol]) -> Symbol:
    """Return a register of the `total` of each of as many registers as it has lanes."""
    if len(registers) == 1:
        return registers[0]
    lanes, half = registers[0].value.type.count, len(registers) // 2
    first, second = totals(registers[:half]), totals(registers[half:])
    # Each run of 2 * half lanes gets partial sums of the first half, then of the second.
    low = [at if at % (2 * half) < half else lanes + at - half for at in range(lanes)]
    return first._shuffled(low, second) + first._shuffled([at + half for at in low], second)


class Memory(Symbol):
    """The address of floats. Add to it to move on; index it to read or write one float."""

    def __add__(self, offset: Any) -> Memory:
        offset = offset.value if isinstance(offset, Symbol) else _INDEX(offset)
        return Memory(self.builder, self.builder.gep(self.value, [offset]))

    def __getitem__(self, offset: Any) -> Symbol:
        return Symbol(self.builder, self.builder.load((self + offset).value, align=1))

    def __setitem__(self, offset: Any, symbol: Symbol) -> None:
        self.builder.store(symbol.value, (self + offset).value, align=1)

    def registers(self, lanes: int) -> Memory:
        """View the floats from here on as registers."""
        kind = ir.VectorType(self.value.type.pointee, lanes).as_pointer()
        return Memory(self.builder, self.builder.bitcast(self.value, kind))

    def prefetch(self) -> None:
        """Ask for this address to be brought into the second cache. Any address is harmless."""
        kind = ir.FunctionType(ir.VoidType(), [self.value.type, _SMALL, _SMALL, _SMALL])
        function = self.builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        self.builder.call(function, [self.value, _SMALL(0), _SMALL(2), _SMALL(1)])


class Code:
    """The function that is being recorded."""

    def __init__(self, function: Any, dtype: np.dtype) -> None:
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.lanes = REGISTER_BYTES // dtype.itemsize
        self.zero = Symbol(self.builder, _FLOATS[dtype.itemsize](0))
        self.zeros = self.zero.spread(self.lanes)
        self._exits: list[Any] = []

    def when(self, condition: Symbol) -> AbstractContextManager[Any]:
        """Record a block that runs only if a comparison holds. Its symbols end with it."""
        return self.builder.if_then(condition.value)

    def leave_if(self, condition: Symbol) -> None:
        """End the innermost loop if a comparison holds, undoing this round's carried symbols."""
        onward = self.builder.append_basic_block()
        self.builder.cbranch(condition.value, self._exits[-1], onward)
        self.builder.position_at_end(onward)

    def range(self, start: Any, stop: Any, step: Any, carried: Any = ()) -> Iterator[Symbol]:
        """Record a loop. Its body may replace the symbols in the list `carried`."""
        builder, before = self.builder, self.builder.block
        head, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        first = [start if isinstance(start, Symbol) else Symbol(builder, _INDEX(start)), *carried]
        index, *current = joined = [Symbol(builder, builder.phi(one.value.type)) for one in first]
        builder.cbranch(builder.icmp_signed("<", index.value, index._like(stop)), body, after)
        builder.position_at_end(body)
        for at, symbol in enumerate(current):
            carried[at] = symbol
        self._exits.append(after)
        yield index
        self._exits.pop()
        for symbol, old, new in zip(joined, first, [index + step, *carried], strict=True):
            symbol.value.add_incoming(old.value, before)
            symbol.value.add_incoming(new.value, builder.block)
        builder.branch(head)
        builder.position_at_end(after)
        for at, symbol in enumerate(current):
            carried[at] = symbol


def compiled(source: Callable[..., None], dtype: np.dtype) -> Callable[..., None]:
    """Compile ``source(code, *arguments)``. The result runs without the interpreter's lock.

    Pass it an array of `dtype` for each argument annotated `Memory`, and integers for the others.
    Nothing checks bounds.
    """
    parameters = list(signature(source).parameters.values())[1:]
    kinds = [p.annotation for p in parameters if p.kind is not p.KEYWORD_ONLY]
    types = [_FLOATS[dtype.itemsize].as_pointer() if kind is Memory else _INDEX for kind in kinds]
    name = f"kernel{next(_NUMBERS)}"
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), types), name)
    code = Code(function, dtype)
    source(code, *(kind(code.builder, at) for kind, at in zip(kinds, function.args, strict=True)))
    code.builder.ret_void()
    with _LOCK:
        _ENGINE.add_module(binding.parse_assembly(str(function.module)))
        _ENGINE.finalize_object()
        entry = _ENGINE.get_function_address(function.name)
    call = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(kinds))(entry)

    def run(*arguments: Any) -> None:
        call(*[one.ctypes.data if isinstance(one, np.ndarray) else one for one in arguments])

    return run

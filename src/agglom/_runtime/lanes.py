"""SIMD vectors for kernels, and the compiler from traced formulas to them.

LLVM vectorises neither a floating-point minimum nor a register-blocked tile by itself. A `Lanes` value
is a few machine vectors of one float type; `load`, `store` and formulas are all that act on it.
"""

import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from agglom._runtime.elementary import Elementary
from agglom._runtime.formulas import COMPARISONS, Program, trace

# Four rows of accumulators fill half of the vector registers.
_FEATURES = numba.config.CPU_FEATURES
_HAS_AVX512 = "+avx512f" in (binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES)
LANE_BYTES = 256 if _HAS_AVX512 else 64

_INT32 = ir.IntType(32)
_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "log": "log", "pow": "pow"}


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype, self.count = dtype, count or 8 * LANE_BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype} x {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(
            manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count)
        )


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, count: int) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for index in (offset, builder.add(offset, offset.type(count - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.gep(array.data, [offset])


@intrinsic
def lane_count(typing: Any, array: Any) -> Any:
    """How many of the array's elements one `load` takes."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Lanes(array.dtype).count)


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """The lanes that start at a flat offset into a C-contiguous array."""
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, lanes.count)
        return builder.load(builder.bitcast(address, context.get_value_type(lanes).as_pointer()), align=1)

    return lanes(array, offset), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Write lanes at a flat offset, in the array's float type."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(context.get_value_type(array.dtype), lanes.count)
        narrows = array.dtype.bitwidth < lanes.dtype.bitwidth
        value = (builder.fptrunc if narrows else builder.fpext)(arguments[2], vector)
        address = _address(context, builder, signature, arguments, lanes.count)
        builder.store(value, builder.bitcast(address, vector.as_pointer()), align=1)

    return types.void(array, offset, lanes), emit


@intrinsic
def least(typing: Any, lanes: Any) -> Any:
    """The smallest of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fmin.v{lanes.count}f{lanes.dtype.bitwidth}"
        return _call(builder, name, arguments[0].type.element, arguments, fastmath=("nnan", "nsz"))

    return lanes.dtype(lanes), emit


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes, added in a fixed order."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, count = arguments[0], lanes.count
        while count := count // 2:
            halves = (ir.VectorType(_INT32, count)(list(range(start, start + count))) for start in (0, count))
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, half) for half in halves))
        return builder.extract_element(vector, _INT32(0))

    return lanes.dtype(lanes), emit


@intrinsic
def pop_lane(typing: Any, hits: Any) -> Any:
    """Split a condition's bits into the first lane that holds, and the rest."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (bits,) = arguments
        rest = builder.and_(bits, builder.sub(bits, bits.type(1)))
        return context.make_tuple(
            builder, signature.return_type, [builder.cttz(bits, cgutils.true_bit), rest]
        )

    return types.UniTuple(types.int64, 2)(types.int64), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start fetching an element's cache line. An offset outside the array is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, _INT32(0), _INT32(2), _INT32(1)])

    return types.void(array, types.intp), emit


def _call(builder: Any, name: str, returns: Any, arguments: Any, fastmath: tuple[str, ...] = ()) -> Any:
    prototype = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, prototype, name), arguments, fastmath=fastmath
    )


class Style(NamedTuple):
    """How a program is compiled."""

    fused: bool = False  # a multiply and an add may round once; logarithms and powers come from `elementary`
    widens: bool = False  # float32 lanes are first taken to as many float64 ones


_PLAIN = Style()


def _leaves(kind: Any, value: Any = None, builder: Any = None) -> Iterator[tuple[Any, Any]]:
    if not isinstance(kind, types.BaseTuple):
        yield kind, value
        return
    for index, member in enumerate(kind):
        yield from _leaves(member, builder and builder.extract_value(value, index), builder)


def _emit(program: Program, style: Style, number: Any, context: Any, builder: Any, leaves: Any) -> list[Any]:
    flags = ("contract",) if style.fused else ()
    is_vector = isinstance(number, Lanes)
    dtype = number.dtype if is_vector else number
    suffix = (f"v{number.count}" if is_vector else "") + f"f{dtype.bitwidth}"
    machine_type = context.get_value_type(number)

    def widen(kind: Any, value: Any) -> Any:
        if isinstance(kind, Lanes):
            return builder.fpext(value, machine_type)
        value = context.cast(builder, value, kind, dtype)
        if not is_vector:
            return value
        first = builder.insert_element(machine_type(ir.Undefined), value, _INT32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT32, number.count)(None))

    def apply(name: str, *values: Any) -> Any:
        if name in _INSTRUCTIONS:
            return getattr(builder, _INSTRUCTIONS[name])(*values, flags=flags)
        if name in ("log", "pow") and flags and is_vector and dtype.bitwidth == 64:
            return getattr(Elementary(builder, machine_type), name)(*values)
        if name in _INTRINSICS:
            return _call(builder, f"llvm.{_INTRINSICS[name]}.{suffix}", machine_type, values)
        if name in COMPARISONS:
            compare = builder.fcmp_unordered if name == "not_equal" else builder.fcmp_ordered
            return compare(COMPARISONS[name], *values)
        return {"where": builder.select, "logical_and": builder.and_, "logical_or": builder.or_}[name](
            *values
        )

    def constant(value: float) -> Any:
        return widen(types.float64, ir.DoubleType()(value))

    def as_bits(condition: Any) -> Any:
        packed = builder.bitcast(condition, ir.IntType(number.count)) if is_vector else condition
        return builder.zext(packed, ir.IntType(64))

    results = program.replay(apply, constant, [widen(*leaf) for leaf in leaves])
    return [
        as_bits(value) if program.is_condition(operand) else value
        for operand, value in zip(program.results, results, strict=True)
    ]


def compile_program(program: Program, style: Style = _PLAIN) -> Any:
    """Make a program callable from kernels.

    It computes in lanes if any argument is lanes, and otherwise on float64 scalars. A condition comes back
    as an integer with one bit for each lane.
    """

    @intrinsic
    def formula(typing: Any, *arguments: Any) -> Any:
        packed = types.StarArgTuple.from_types(arguments)
        number = next((kind for kind, _ in _leaves(packed) if isinstance(kind, Lanes)), types.float64)
        number = Lanes(types.float64, number.count) if style.widens else number
        kinds = [types.int64 if program.is_condition(result) else number for result in program.results]
        returns = types.Tuple(kinds) if program.returns_tuple else kinds[0]

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            leaves = _leaves(packed, values[0], builder)
            results = _emit(program, style, number, context, builder, leaves)
            return context.make_tuple(builder, returns, results) if program.returns_tuple else results[0]

        return returns(packed), emit

    return formula


def lanewise(formula: Callable[..., Any]) -> Any:
    """Decorate a formula of plain numbers, for kernels to call on lanes or scalars."""
    return compile_program(trace(formula, *[float] * len(inspect.signature(formula).parameters)))


@lanewise
def infinity(like: Any) -> Any:
    return math.inf


@lanewise
def negated(value: Any) -> Any:
    return -value

"""SIMD vectors of LANES float32 values, which a kernel holds in registers and computes with like one number.

Numba vectorises plain loops, but it cannot keep a block of sums in registers or sample an image, and those are the
whole cost of a flat search. LLVM maps the vector to whichever vector instructions the processor has.

LANES is 32 with AVX-512 and 16 without. Either runs on any processor, so the environment variable INFOCONS_LANES can
choose the other one, to test it.
"""

import operator
import os
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

type Lanes = Any

MAX_LANES = 32  # arrays are padded to this, so that prepared data suit every processor
_NATIVE_LANES = MAX_LANES if "+avx512f" in (config.CPU_FEATURES or codegen.get_host_cpu_features()) else 16
LANES = int(os.environ.get("INFOCONS_LANES") or _NATIVE_LANES)
if LANES not in (16, MAX_LANES):
    raise ValueError(f"INFOCONS_LANES must be 16 or {MAX_LANES}, not {LANES}")

FLOATS = ir.VectorType(ir.FloatType(), LANES)
INT = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    """The Numba type of an LLVM vector."""

    def __init__(self, vector: Any) -> None:
        super().__init__(f"Vector({vector})")
        self.vector = vector


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.vector)


FLOAT_VECTOR = Vector(FLOATS)


def typed_intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typer))


def indices(values: Any) -> Any:
    """An LLVM constant vector of these integers, as a shuffle takes."""
    return ir.Constant(ir.VectorType(INT, len(values)), list(values))


def repeated(builder: Any, value: Any) -> Any:
    """An LLVM vector with `value` in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, INT(0))
    return builder.shuffle_vector(first, first, indices([0] * LANES))


def _widened(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    return value if isinstance(kind, Vector) else repeated(builder, context.cast(builder, value, kind, types.float32))


def _llvm(builder: Any, name: str, value: Any) -> Any:
    signature = ir.FunctionType(FLOATS, [FLOATS])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32"), [value])


def _address_of(context: Any, builder: Any, kind: Any, array: Any, index: Any, pointee: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> Any:
    """The signature and code of an operation whose arguments are lanes, or numbers that stand for equal lanes."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return emit(builder, *(_widened(context, builder, *pair) for pair in zip(values, kinds, strict=True)))

    return FLOAT_VECTOR(*kinds), generate


def _unary(emit: Callable[..., Any]) -> Callable[..., Lanes]:
    return typed_intrinsic(lambda _, a: _lanewise(emit, a))


def _binary(emit: Callable[..., Any]) -> Callable[..., Lanes]:
    return typed_intrinsic(lambda _, a, b: _lanewise(emit, a, b))


def _choose(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), yes, no)


def _define_operator(name: str, instruction: str) -> None:
    """Overload an arithmetic operator for vectors, with strict rounding.

    Where LLVM may fuse operations, a fresh kernel and its cached copy differ in the last bit.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return getattr(builder, instruction)(*(_widened(context, builder, *pair) for pair in pairs))

    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        type_callable(function)(lambda _: lambda a, b: FLOAT_VECTOR if FLOAT_VECTOR in (a, b) else None)
        for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(function, *kinds)(generate)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(_name, _instruction)

splat = _unary(lambda _, a: a)
count_from = _unary(lambda builder, a: builder.fadd(a, ir.Constant(FLOATS, [float(k) for k in range(LANES)])))
floor = _unary(lambda builder, a: _llvm(builder, "floor", a))
sqrt = _unary(lambda builder, a: _llvm(builder, "sqrt", a))
absolute = _unary(lambda builder, a: _llvm(builder, "fabs", a))
larger = _binary(lambda builder, a, b: _choose(builder, a, b, a, b))
smaller = _binary(lambda builder, a, b: _choose(builder, b, a, a, b))
where_above = typed_intrinsic(lambda _, a, b, yes, no: _lanewise(_choose, a, b, yes, no))


@typed_intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, as float64."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        value, width = values[0], LANES
        while width := width // 2:
            halves = (builder.shuffle_vector(value, value, indices(range(at, at + width))) for at in (0, width))
            value = builder.fadd(*halves)
        return builder.fpext(builder.extract_element(value, INT(0)), ir.DoubleType())

    return types.float64(vector), generate


def loader(kind: Vector) -> Callable[..., Any]:
    """A function that loads a vector of this kind from an array, from a flat index on, with no bounds check."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(
            _address_of(context, builder, signature.args[0], values[0], values[1], kind.vector), align=4
        )

    return typed_intrinsic(lambda _, array, index: (kind(array, types.intp), generate))


load = loader(FLOAT_VECTOR)


@typed_intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector of any kind to an array, from a flat index on, with no bounds check."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        value = _widened(context, builder, values[2], vector)
        builder.store(value, _address_of(context, builder, array, values[0], values[1], value.type), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, vector), generate


@typed_intrinsic
def gather_pairs(_: Any, array: Any, origin: Any, stride: Any, rows: Any, columns: Any) -> Any:
    """array[origin + rows * stride + columns] and the element after each, from uint8 or 32 bits; no bounds check.

    The int32 of an array keep their bits. A pair is one load, several times faster than a gather instruction.
    """
    pair = ir.IntType(2 * array.dtype.bitwidth)
    element = ir.FloatType() if array.dtype.bitwidth == 32 else ir.IntType(8)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        down, across = (builder.fptosi(value, ir.VectorType(INT, LANES)) for value in values[3:])
        offsets = builder.add(builder.mul(down, repeated(builder, builder.trunc(values[2], INT))), across)
        first = _address_of(context, builder, array, values[0], values[1], element)
        pairs = ir.VectorType(pair, LANES)(ir.Undefined)
        for lane in map(INT, range(LANES)):
            offset = builder.extract_element(offsets, lane)
            address = builder.bitcast(builder.gep(first, [offset]), pair.as_pointer())
            pairs = builder.insert_element(pairs, builder.load(address, align=1), lane)
        both = builder.bitcast(pairs, ir.VectorType(element, 2 * LANES))
        sides = [builder.shuffle_vector(both, both, indices(range(side, 2 * LANES, 2))) for side in (0, 1)]
        floats = [side if array.dtype.bitwidth == 32 else builder.uitofp(side, FLOATS) for side in sides]
        return context.make_tuple(builder, types.UniTuple(FLOAT_VECTOR, 2), floats)

    return types.UniTuple(FLOAT_VECTOR, 2)(array, types.intp, types.intp, rows, columns), generate

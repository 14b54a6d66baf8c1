"""A row of float32 values that a kernel holds in vector registers and computes with like one number.

Numba vectorises plain loops, but it cannot keep a block of sums in registers or sample an image, and those are the
whole cost of a flat search. LLVM maps the row to whichever vector instructions the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, overload, register_model

Lanes: TypeAlias = Any

MOST_LANES = 32  # arrays are padded to this, so that prepared data suit every processor
LANES = MOST_LANES if "+avx512f" in (config.CPU_FEATURES or codegen.get_host_cpu_features()) else 16

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)
_FAST = ("contract", "nnan", "nsz")


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typer))


def _indices(values: Any) -> Any:
    return ir.Constant(ir.VectorType(_INT, len(values)), list(values))


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(first, first, _indices([0] * LANES))


def _widened(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    return value if kind == _lanes else _repeated(builder, context.cast(builder, value, kind, types.float32))


def _llvm(builder: Any, name: str, value: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32"), [value])


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, pointee: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> Any:
    """The signature and code of an operation whose arguments are lanes, or numbers that stand for equal lanes."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return emit(builder, *(_widened(context, builder, *pair) for pair in zip(values, kinds, strict=True)))

    return _lanes(*kinds), generate


def _unary(emit: Callable[..., Any]) -> Callable[..., Lanes]:
    return _intrinsic(lambda _, a: _lanewise(emit, a))


def _binary(emit: Callable[..., Any]) -> Callable[..., Lanes]:
    return _intrinsic(lambda _, a, b: _lanewise(emit, a, b))


def _choose(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), yes, no)


def _define_operator(name: str, instruction: str) -> None:
    compute = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FAST))
    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        overload(function)(lambda a, b: (lambda a, b: compute(a, b)) if _lanes in (a, b) else None)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(_name, _instruction)

splat = _unary(lambda _, a: a)
count_from = _unary(lambda builder, a: builder.fadd(a, ir.Constant(_FLOATS, [float(k) for k in range(LANES)])))
floor = _unary(lambda builder, a: _llvm(builder, "floor", a))
sqrt = _unary(lambda builder, a: _llvm(builder, "sqrt", a))
larger = _binary(lambda builder, a, b: _choose(builder, a, b, a, b))
smaller = _binary(lambda builder, a, b: _choose(builder, b, a, a, b))
where_above = _intrinsic(lambda _, a, b, yes, no: _lanewise(_choose, a, b, yes, no))


@_intrinsic
def total(_: Any, row: Any) -> Any:
    """The sum of the lanes, as float64."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        value, width = values[0], LANES
        while width := width // 2:
            halves = (builder.shuffle_vector(value, value, _indices(range(at, at + width))) for at in (0, width))
            value = builder.fadd(*halves)
        return builder.fpext(builder.extract_element(value, _INT(0)), ir.DoubleType())

    return types.float64(row), generate


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The float32 values from a flat index on. Unchecked."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[0], values[1], _FLOATS), align=4)

    return _lanes(array, types.intp), generate


@_intrinsic
def store(_: Any, array: Any, index: Any, row: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], values[1], _FLOATS)
        builder.store(_widened(context, builder, values[2], row), address, align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, row), generate


@_intrinsic
def gather_pairs(_: Any, array: Any, origin: Any, stride: Any, rows: Any, columns: Any) -> Any:
    """array[origin + rows * stride + columns] and the element after each, from uint8 or float32. Unchecked.

    A pair is one load, which is several times faster than the processors' own gather instructions.
    """
    pair = ir.IntType(2 * array.dtype.bitwidth)
    element = ir.FloatType() if array.dtype == types.float32 else ir.IntType(8)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        down, across = (builder.fptosi(value, ir.VectorType(_INT, LANES)) for value in values[3:])
        offsets = builder.add(builder.mul(down, _repeated(builder, builder.trunc(values[2], _INT))), across)
        first = _address(context, builder, array, values[0], values[1], element)
        pairs = ir.VectorType(pair, LANES)(ir.Undefined)
        for lane in map(_INT, range(LANES)):
            offset = builder.extract_element(offsets, lane)
            address = builder.bitcast(builder.gep(first, [offset]), pair.as_pointer())
            pairs = builder.insert_element(pairs, builder.load(address, align=1), lane)
        both = builder.bitcast(pairs, ir.VectorType(element, 2 * LANES))
        sides = [builder.shuffle_vector(both, both, _indices(range(side, 2 * LANES, 2))) for side in (0, 1)]
        floats = [side if array.dtype == types.float32 else builder.uitofp(side, _FLOATS) for side in sides]
        return context.make_tuple(builder, types.UniTuple(_lanes, 2), floats)

    return types.UniTuple(_lanes, 2)(array, types.intp, types.intp, rows, columns), generate

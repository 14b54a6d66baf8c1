"""Vector instructions that answer with a bit mask, so that a kernel visits only the few lanes that matter."""

from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from infocons_dist.compiled.jit import kernel_helper
from infocons_dist.compiled.simd_float import LANES

ANCHORS = 64  # one byte each fills a cache line

_SUMS = ir.VectorType(ir.IntType(16), ANCHORS)
_BYTES = ir.VectorType(ir.IntType(8), ANCHORS)
_MASK = ir.IntType(64)


def _bits_below(_: Any, left: Any, right: Any) -> Any:
    """Bit k is set where lane k of `left` is below that of `right`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<", *values), ir.IntType(LANES)), _MASK)

    return types.int64(left, right), generate


def _add_rows(_: Any, table: Any, rows: Any, start: Any, bars: Any, sums: Any) -> Any:
    """sums = start + table[rows].sum(axis=0), for rows of 64 bytes. Unchecked.

    Bit k is set where sums[k] > bars[k].
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def pointer(argument: int, pointee: Any) -> Any:
            data = context.make_array(signature.args[argument])(context, builder, values[argument]).data
            return builder.bitcast(data, pointee.as_pointer())

        first = builder.insert_element(_SUMS(None), builder.trunc(values[2], _SUMS.element), _MASK(0))
        everywhere = ir.VectorType(ir.IntType(32), ANCHORS)(None)
        total = cgutils.alloca_once_value(builder, builder.shuffle_vector(first, first, everywhere))
        with cgutils.for_range(builder, context.make_array(rows)(context, builder, values[1]).nitems) as loop:
            row = builder.load(builder.gep(pointer(1, ir.IntType(32)), [loop.index]))
            gains = builder.load(builder.gep(pointer(0, _BYTES), [row]), align=1)
            builder.store(builder.add(builder.load(total), builder.zext(gains, _SUMS)), total)
        builder.store(builder.load(total), pointer(4, _SUMS), align=2)
        higher = builder.icmp_signed(">", builder.load(total), builder.load(pointer(3, _SUMS), align=2))
        return builder.bitcast(higher, _MASK)

    return types.int64(table, rows, types.int64, bars, sums), generate


def _store_whole(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The lanes as int32, from a flat index on. Unchecked."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        whole = builder.fptosi(values[2], ir.VectorType(ir.IntType(32), LANES))
        address = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        builder.store(whole, builder.bitcast(address, whole.type.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, lanes), generate


store_whole = cast(Any, intrinsic(_store_whole))
bits_below = cast(Any, intrinsic(_bits_below))
add_rows = cast(Any, intrinsic(_add_rows))
lowest_bit = cast(Any, trailing_zeros)


@kernel_helper
def first_bits(count: int) -> int:
    """The mask of the lanes that hold data, when only `count` values are left."""
    return (1 << min(LANES, count)) - 1

"""The vector instruction at the centre of the hypothesis scan: a sum of table rows, for 64 anchors at once."""

from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

ANCHORS = 64  # one byte each fills a cache line

_SUMS = ir.VectorType(ir.IntType(16), ANCHORS)
_BYTES = ir.VectorType(ir.IntType(8), ANCHORS)
_MASK = ir.IntType(64)


def _add_rows(_: Any, table: Any, rows: Any, start: Any, bars: Any, sums: Any) -> Any:
    """A mask with bit k set where sums[k] > bars[k], after storing sums = start + table[rows].sum(axis=0).

    A row has 64 bytes. Indices are not checked.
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


add_rows = cast(Any, intrinsic(_add_rows))

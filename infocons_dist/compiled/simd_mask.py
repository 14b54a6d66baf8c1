"""Vector instructions that answer with a bit mask, so that a kernel visits only the few lanes that matter."""

from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from infocons_dist.compiled.jit import kernel_helper
from infocons_dist.compiled.simd_float import LANES

_MASK = ir.IntType(64)


def _bits_below(_: Any, left: Any, right: Any) -> Any:
    """Bit k is set where lane k of `left` is below that of `right`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<", *values), ir.IntType(LANES)), _MASK)

    return types.int64(left, right), generate


def _store_whole(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The lanes as int32, from a flat index on. No bounds check."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        whole = builder.fptosi(values[2], ir.VectorType(ir.IntType(32), LANES))
        address = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        builder.store(whole, builder.bitcast(address, whole.type.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, lanes), generate


store_whole = cast(Any, intrinsic(_store_whole))
bits_below = cast(Any, intrinsic(_bits_below))
lowest_bit = cast(Any, trailing_zeros)


@kernel_helper
def first_bits(count: int) -> int:
    """The mask of the lanes that hold data, when only `count` values are left."""
    return (1 << min(LANES, count)) - 1

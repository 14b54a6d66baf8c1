"""SIMD vectors of LANES 32-bit words, each an integer or a pair of 16-bit integers.

Processors multiply and add pairs twice as fast as floats, and the result is the same on all of them.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from infocons_dist.compiled.simd_float import (
    FLOAT_VECTOR,
    FLOATS,
    INT,
    LANES,
    Vector,
    indices,
    loader,
    repeated,
    typed_intrinsic,
)

type Words = Any

_WORDS, _HALVES = ir.VectorType(INT, LANES), ir.VectorType(ir.IntType(16), 2 * LANES)
_WORD_VECTOR = Vector(_WORDS)


def _operation(emit: Callable[..., Any], result: Any, *kinds: Any) -> Any:
    """The signature and code of an operation on vectors. An integer is broadcast to all lanes."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vectors = [
            value if isinstance(kind, Vector) else repeated(builder, context.cast(builder, value, kind, types.int32))
            for value, kind in zip(values, kinds, strict=True)
        ]
        out = emit(builder, *vectors)
        return context.make_tuple(builder, result, out) if isinstance(result, types.UniTuple) else out

    return result(*kinds), generate


def _binary(emit: Callable[..., Any], result: Any = _WORD_VECTOR) -> Callable[..., Words]:
    return typed_intrinsic(lambda _, a, b: _operation(emit, result, a, b))


def _on_halves(instruction: str) -> Callable[..., Words]:
    return _binary(
        lambda builder, *vectors: builder.bitcast(
            getattr(builder, instruction)(*(builder.bitcast(vector, _HALVES) for vector in vectors)), _WORDS
        )
    )


def _joined(builder: Any, low: Any, high: Any) -> Any:
    return builder.or_(builder.and_(low, _WORDS([0xFFFF] * LANES)), builder.shl(high, _WORDS([16] * LANES)))


def _split(builder: Any, bits: Any) -> list[Any]:
    words, half = builder.bitcast(bits, _WORDS), _WORDS([16] * LANES)
    return [builder.sitofp(builder.ashr(each, half), FLOATS) for each in (builder.shl(words, half), words)]


def _dot(builder: Any, a: Any, b: Any) -> Any:
    """The dot product of each two pairs, spelled so that LLVM recognises it as one instruction."""
    products = builder.mul(
        *(builder.sext(builder.bitcast(vector, _HALVES), ir.VectorType(INT, 2 * LANES)) for vector in (a, b))
    )
    return builder.add(
        *(builder.shuffle_vector(products, products, indices(range(side, 2 * LANES, 2))) for side in (0, 1))
    )


def _above(builder: Any, a: Any, b: Any) -> Any:
    return builder.zext(builder.bitcast(builder.icmp_signed(">", a, b), ir.IntType(LANES)), ir.IntType(64))


words = typed_intrinsic(lambda _, a: _operation(lambda _, vector: vector, _WORD_VECTOR, a))
plus = _binary(lambda builder, a, b: builder.add(a, b))
minus = _binary(lambda builder, a, b: builder.sub(a, b))
shifted = _binary(lambda builder, a, b: builder.ashr(a, b))
masked = _binary(lambda builder, a, b: builder.and_(a, b))
merged = _binary(lambda builder, a, b: builder.or_(a, b))
highest = _binary(lambda builder, a, b: builder.select(builder.icmp_signed(">", a, b), a, b))
above = _binary(_above, types.int64)  # a bit for each lane

pair_of = _binary(_joined)
paired = _binary(lambda builder, *floats: _joined(builder, *(builder.fptosi(vector, _WORDS) for vector in floats)))
halves = typed_intrinsic(lambda _, a: _operation(_split, types.UniTuple(FLOAT_VECTOR, 2), a))  # as floats
pair_plus, pair_minus, pair_dot = _on_halves("add"), _on_halves("sub"), _binary(_dot)
load_words = loader(_WORD_VECTOR)

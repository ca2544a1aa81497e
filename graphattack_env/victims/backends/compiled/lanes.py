"""Sixteen float32 values as one LLVM vector, which Numba cannot otherwise express.

Rows here are 16 to 64 wide, too short for the loop vectoriser to pay off: these vectors answer 17
to 25% more queries on Cora than plain loops. LLVM splits them into whatever registers the processor
has. Rows must be contiguous, and nothing checks bounds.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSED = ("contract",)

Lowering = tuple[Any, Callable[..., Any]]


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _Lanes()


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def aligned_zeros(*shape: int) -> np.ndarray:
    """A float32 array whose rows start on cache lines, if they are a multiple of `LANES` wide."""
    flat = np.zeros(np.prod(shape) + LANES, np.float32)
    start = -flat.ctypes.data % 64 // 4
    return flat[start : start + np.prod(shape)].reshape(shape)


def _address(context: Any, builder: Any, row_type: Any, row: Any, start: Any) -> Any:
    data = context.make_array(row_type)(context, builder, row).data
    return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@intrinsic
def zeros(_: Any) -> Lowering:
    return _lanes(), lambda *_: _VECTOR(None)


@intrinsic
def filled(_: Any, value: Any) -> Lowering:
    return _lanes(types.float32), lambda _, builder, __, args: _broadcast(builder, args[0])


@intrinsic
def load(_: Any, row: Any, start: Any) -> Lowering:
    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, row, *args), align=4)

    return _lanes(row, types.intp), lower


@intrinsic
def store(_: Any, row: Any, start: Any, value: Any) -> Lowering:
    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, row, *args[:2]), align=4)
        return context.get_dummy_value()

    return types.void(row, types.intp, _lanes), lower


@intrinsic
def plus(_: Any, a: Any, b: Any) -> Lowering:
    return _lanes(_lanes, _lanes), lambda _, builder, __, args: builder.fadd(*args)


@intrinsic
def times(_: Any, a: Any, b: Any) -> Lowering:
    return _lanes(_lanes, _lanes), lambda _, builder, __, args: builder.fmul(*args)


@intrinsic
def axpy(_: Any, a: Any, x: Any, y: Any) -> Lowering:
    """`a * x + y` for a number a."""

    def lower(_: Any, builder: Any, __: Any, args: Any) -> Any:
        product = builder.fmul(_broadcast(builder, args[0]), args[1], flags=_FUSED)
        return builder.fadd(product, args[2], flags=_FUSED)

    return _lanes(types.float32, _lanes, _lanes), lower


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Lowering:
    def lower(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args), args[1], args[0])

    return _lanes(_lanes, _lanes), lower

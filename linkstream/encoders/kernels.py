"""What the Numba loops over rows share. Rows lie at random in arrays of gigabytes."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

AHEAD = 24  # turns of a loop
LINE = 64  # bytes
# For loops that allocate nothing. Counting references to each row's view would cost more than their arithmetic.
kernel: Any = njit(cache=True, nogil=True, error_model="numpy", forceinline=True, _nrt=False)  # type: ignore[call-overload]
# For short loops on the event loop. Letting go of the GIL would cost two switches of thread.
brief_kernel: Any = njit(cache=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]


def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """`prefetch(array, offset)` starts loading the byte at `offset`. An offset past the end is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, flag = cgutils.pointer_add(builder, start, arguments[1], cgutils.voidptr_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, flag(0), flag(3), flag(1)])  # to read, into every cache level, as data

    return types.void(array, types.intp), emit


def _copy_memory(_: Any, source: Any, target: Any, length: Any) -> Any:
    """`copy_memory(source, target, length)` copies bytes from one address to another."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, target = (builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2])
        cgutils.raw_memcpy(builder, target, source, arguments[2], 1)

    return types.void(types.intp, types.intp, types.intp), emit


def _copy(_: Any, source: Any, target: Any) -> Any:
    """`copy(source, target)` fills the start of `target`. They must not overlap."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, target = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args, arguments, strict=True)
        )
        cgutils.raw_memcpy(builder, target.data, source.data, source.nitems, source.itemsize)

    is_plain = source.dtype == target.dtype and source.layout == target.layout == "C"
    return (types.void(source, target), emit) if is_plain else None  # Numba refuses to compile any other


def _word(_: Any, octets: Any, place: Any) -> Any:
    """`word(octets, place)` is the eight bytes from `place` on, as a uint64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, kind = context.make_array(signature.args[0])(context, builder, arguments[0]).data, ir.IntType(64)
        return builder.load(cgutils.pointer_add(builder, start, arguments[1], kind.as_pointer()), align=1, typ=kind)

    return types.uint64(octets, types.intp), emit


word: Any = intrinsic(_word)
prefetch: Any = intrinsic(_prefetch)
copy: Any = intrinsic(_copy)
copy_memory: Any = intrinsic(_copy_memory)


@njit(inline="always")
def prefetch_row(rows: np.ndarray, slots: np.ndarray, turn: int) -> None:
    """For a loop that is about to read `rows[slots[turn]]`."""
    start = slots[min(turn + AHEAD, len(slots) - 1)] * rows.strides[0]
    for offset in range(start, start + rows.strides[0] + LINE, LINE):
        prefetch(rows, offset)


def take(rows: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """`rows[slots]`, of a contiguous matrix."""
    _take(rows, slots.astype(np.int64, copy=False), taken := np.empty((len(slots), rows.shape[1]), rows.dtype))
    return taken


@kernel
def _take(rows: np.ndarray, slots: np.ndarray, taken: np.ndarray) -> None:
    for i, slot in enumerate(slots):
        prefetch_row(rows, slots, i)
        copy(rows[slot], taken[i])

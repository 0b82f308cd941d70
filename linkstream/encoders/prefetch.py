"""Lets a Numba loop ask for memory a few turns before it reads it. Rows lie at random in arrays of gigabytes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

AHEAD = 8  # turns of a loop
LINE = 64  # bytes


def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """`prefetch(array, offset)` starts loading the byte at `offset`. An offset past the end is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, word = cgutils.pointer_add(builder, start, arguments[1], cgutils.voidptr_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, word(0), word(3), word(1)])  # to read, into every cache level, as data

    return types.void(array, types.intp), emit


prefetch: Any = intrinsic(_prefetch)

"""LANES float32s as one Numba value, which stays in the processor's registers. It has +, -, * and /."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_MACHINE = ir.VectorType(ir.FloatType(), LANES)


class Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


VECTOR = Vector()
register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _MACHINE))


def _spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """A number stands for a vector that has it in every lane."""
    if kind == VECTOR:
        return value
    first = builder.insert_element(_MACHINE(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _define(function: Any, emit: Any) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_spread(context, builder, *each) for each in zip(signature.args, values, strict=True)))

    type_callable(function)(lambda _: lambda one, other: VECTOR if VECTOR in (one, other) else None)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *kinds)(lower)


def _start(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(builder.gep(array.data, [values[1]]), _MACHINE.as_pointer())


def _load(_: Any, array: Any, place: Any) -> Any:
    """`load(array, place)` is the numbers from `place` on in a contiguous array, counted as if it were flat."""
    return VECTOR(array, types.intp), lambda *call: call[1].load(_start(*call), align=4, typ=_MACHINE)


def _store(_: Any, array: Any, place: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _start(context, builder, signature, values), align=4)

    return types.void(array, types.intp, VECTOR), emit


load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
_define(operator.add, lambda builder, one, other: builder.fadd(one, other, flags=["contract"]))
_define(operator.sub, lambda builder, one, other: builder.fsub(one, other, flags=["contract"]))
_define(operator.mul, lambda builder, one, other: builder.fmul(one, other, flags=["contract"]))
_define(operator.truediv, lambda builder, one, other: builder.fdiv(one, other))
_define(min, lambda builder, one, other: builder.select(builder.fcmp_ordered(">", one, other), other, one))
_define(max, lambda builder, one, other: builder.select(builder.fcmp_ordered("<", one, other), other, one))

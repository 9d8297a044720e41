"""A numba type for one SIMD register of float32 values, so that the kernel needs no auto-vectoriser.

`load(matrix, row, column)` reads `LANES` neighbouring values. `+ - * /` and `abs` then act on all of them
at once, and a float operand is repeated across the lanes. LLVM maps this onto whatever the processor has.
You don't need this file to read the kernel.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = config.CPU_FEATURES if config.CPU_FEATURES is not None else binding.get_host_cpu_features().flatten()
LANES = 16 if "+avx512f" in _FEATURES else 8

_FLOAT = ir.FloatType()
_VECTOR = ir.VectorType(_FLOAT, LANES)
_INDEX = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


vector = _Vector()
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == vector:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), context.cast(builder, value, kind, types.float32), _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, arguments, fastmath=("reassoc", "nnan") if "reduce" in name else ())


def _lanewise(emit: Callable[..., Any], result: Any, *kinds: Any) -> tuple[Any, Callable[..., Any]]:
    """Return the signature and the code generator of an operation on vectors."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_as_vector(context, builder, *pair) for pair in zip(values, kinds, strict=True)))

    return result(*kinds), generate


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    matrix = context.make_array(kinds[0])(context, builder, values[0])
    index = [context.cast(builder, values[i], kinds[i], types.intp) for i in (1, 2)]
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kinds[0], matrix, index), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Read `matrix[row, column : column + LANES]`, with no check of the bounds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature.args, values), align=4, typ=_VECTOR)

    return vector(matrix, row, column), generate


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Set `matrix[row, column : column + LANES] = value`, with no check of the bounds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature.args, values), align=4)

    return types.void(matrix, row, column, vector), generate


@intrinsic
def repeat(_: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""
    return _lanewise(lambda builder, x: x, vector, value)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """Return the vector 0, 1, 2, ..."""
    return _lanewise(lambda builder: _VECTOR([float(lane) for lane in range(LANES)]), vector)


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `where(a > b, then, otherwise)`."""
    return _lanewise(
        lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered(">", a, b), x, y),
        vector,
        a,
        b,
        then,
        otherwise,
    )


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return _lanewise(lambda builder, x: _call(builder, "sqrt", _VECTOR, x), vector, value)


@intrinsic
def total(_: Any, value: Any) -> Any:
    """Return the sum over the lanes."""
    return _lanewise(
        lambda builder, x: _call(builder, "vector.reduce.fadd", _FLOAT, _FLOAT(-0.0), x), types.float32, value
    )


@intrinsic
def largest(_: Any, value: Any) -> Any:
    """Return the maximum over the lanes."""
    return _lanewise(lambda builder, x: _call(builder, "vector.reduce.fmax", _FLOAT, x), types.float32, value)


@intrinsic
def _abs(_: Any, value: Any) -> Any:
    return _lanewise(lambda builder, x: _call(builder, "fabs", _VECTOR, x), vector, value)


overload(abs)(lambda x: (lambda x: _abs(x)) if x == vector else None)


def _define_operator(operators: tuple[Any, ...], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        # "contract" lets a product and a sum become one instruction.
        return _lanewise(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=["contract"]), vector, a, b)

    for python_operator in operators:
        overload(python_operator)(lambda a, b: (lambda a, b: apply(a, b)) if vector in (a, b) else None)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul,), "fmul")
_define_operator((operator.truediv,), "fdiv")

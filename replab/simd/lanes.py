"""A numba type of 16 floats or booleans, on which operators act lane by lane.

Types combine as in NumPy 2: a plain number takes the precision of the lanes that it meets, and float32 lanes that meet
float64 lanes widen. Nothing is reordered, and only `fma` fuses, so every x86 CPU with FMA gives the same bits.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
#: In annotations: a value that exists only inside compiled code.
Lanes = Any
Emit = Callable[..., ir.Value]

INDICES = ir.VectorType(ir.IntType(32), LANES)
ELEMENTS = {types.float32: ir.FloatType(), types.float64: ir.DoubleType(), types.boolean: ir.IntType(1)}
SUFFIXES = {"float": "f32", "double": "f64"}


class LanesType(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")

    @property
    def llvm(self) -> ir.VectorType:
        return ir.VectorType(ELEMENTS[self.dtype], LANES)


SINGLE, DOUBLE, MASK = map(LanesType, ELEMENTS)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, kind.llvm)


def _common(*kinds: types.Type) -> LanesType | None:
    return next((kind for kind in (DOUBLE, SINGLE, MASK) if kind in kinds), None)


def _convert(context: Any, builder: ir.IRBuilder, value: ir.Value, source: types.Type, target: LanesType) -> ir.Value:
    if source == target:
        return value
    if isinstance(source, LanesType):
        return (builder.fpext if target == DOUBLE else builder.fptrunc)(value, target.llvm)
    scalar = context.cast(builder, value, source, target.dtype)
    lone = builder.insert_element(target.llvm(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(lone, lone, INDICES(None))


def _lower(emit: Emit, kinds: tuple[types.Type, ...], result: Any = None, common: LanesType | None = None) -> Any:
    """The signature and code of an operation on arguments that are first brought to one type."""
    target = common or _common(*kinds)
    if target is None:
        return None

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        return emit(builder, *(_convert(context, builder, *pair, target) for pair in zip(values, kinds, strict=True)))

    return (result or target)(*kinds), generate


def _call(name: str) -> Emit:
    def emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        vector = values[-1].type
        result = vector.element if "reduce" in name else vector
        signature = ir.FunctionType(result, [value.type for value in values])
        full_name = f"llvm.{name}.v{LANES}{SUFFIXES[str(vector.element)]}"
        function = cgutils.get_or_insert_function(builder.module, signature, full_name)
        return builder.call(function, values, fastmath=("reassoc",) if "reduce" in name else ())

    return emit


def _unary(emit: Emit, *operators: Any, common: LanesType | None = None) -> Any:
    operation = intrinsic(lambda _, a: _lower(emit, (a,), common=common))
    for symbol in operators:
        overload(symbol)(lambda a: (lambda a: operation(a)) if _common(a) else None)
    return operation


def _binary(emit: Emit, *operators: Any, result: LanesType | None = None) -> Any:
    operation = intrinsic(lambda _, a, b: _lower(emit, (a, b), result))
    for symbol in operators:
        overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if _common(a, b) else None)
    return operation


def _comparison(symbol: str) -> Emit:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


_binary(ir.IRBuilder.fadd, operator.add, operator.iadd)
_binary(ir.IRBuilder.fsub, operator.sub, operator.isub)
_binary(ir.IRBuilder.fmul, operator.mul, operator.imul)
_binary(ir.IRBuilder.fdiv, operator.truediv, operator.itruediv)
_binary(ir.IRBuilder.and_, operator.and_, operator.iand)
_binary(ir.IRBuilder.or_, operator.or_, operator.ior)
for _symbol, _operator in {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}.items():
    _binary(_comparison(_symbol), _operator, result=MASK)
_unary(ir.IRBuilder.fneg, operator.neg)
_unary(lambda builder, a: builder.xor(a, MASK.llvm([1] * LANES)), operator.invert)
_unary(_call("fabs"), abs)

#: A number in every lane, or lanes in the other precision.
single = _unary(lambda _, a: a, common=SINGLE)
double = _unary(lambda _, a: a, common=DOUBLE)
sqrt, floor, nearest = (_unary(_call(name)) for name in ("sqrt", "floor", "rint"))
#: Where `a` is NaN, so is the result.
at_least = _binary(lambda builder, a, low: builder.select(builder.fcmp_ordered(">", low, a), low, a))
at_most = _binary(lambda builder, a, high: builder.select(builder.fcmp_ordered("<", high, a), high, a))


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once where the CPU has FMA. Insisting on it elsewhere would cost a libm call a lane."""
    return _lower(_call("fmuladd"), (a, b, c))


def _total(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    if not builder.module.triple.startswith("x86"):  # Results stored there were summed in LLVM's own order.
        return _call("vector.reduce.fadd")(builder, a.type.element(-0.0), a)
    while half := a.type.count // 2:
        halves = (ir.VectorType(INDICES.element, half)(list(range(at, at + half))) for at in (0, half))
        a = builder.fadd(*(builder.shuffle_vector(a, a, indices) for indices in halves))
    return builder.extract_element(a, INDICES.element(0))


@intrinsic
def total(_: Any, a: Any) -> Any:
    """The sum of the lanes, by adding the upper half to the lower until one is left."""
    return _lower(_total, (a,), a.dtype)


@intrinsic
def first(_: Any, a: Any) -> Any:
    return _lower(lambda builder, a: builder.extract_element(a, ir.IntType(32)(0)), (a,), a.dtype)


@intrinsic
def anywhere(_: Any, mask: Any) -> Any:
    bits = ir.IntType(LANES)
    return _lower(
        lambda builder, a: builder.icmp_unsigned("!=", builder.bitcast(a, bits), bits(0)), (mask,), mask.dtype
    )


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    target = _common(a, b) or SINGLE

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        choices = (_convert(context, builder, *pair, target) for pair in zip(values[1:], (a, b), strict=True))
        return builder.select(values[0], *choices)

    return target(mask, a, b), generate


def _power_of_two(builder: ir.IRBuilder, exponent: ir.Value) -> ir.Value:
    biased = builder.add(builder.fptosi(exponent, INDICES), INDICES([127] * LANES))
    return builder.bitcast(builder.shl(biased, INDICES([23] * LANES)), SINGLE.llvm)


def _binary_exponent(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    biased = builder.lshr(builder.bitcast(a, INDICES), INDICES([23] * LANES))
    return builder.sitofp(builder.sub(biased, INDICES([127] * LANES)), SINGLE.llvm)


def _bfloat16(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    bits = builder.bitcast(a, INDICES)
    odd = builder.and_(builder.lshr(bits, INDICES([16] * LANES)), INDICES([1] * LANES))
    rounded = builder.add(builder.add(bits, odd), INDICES([0x7FFF] * LANES))
    return builder.bitcast(builder.and_(rounded, INDICES([-0x10000] * LANES)), SINGLE.llvm)


#: The float32 nearest to a finite `a` that bfloat16 can hold; a tie goes to the even one.
bfloat16 = _unary(_bfloat16, common=SINGLE)
#: 2**a for whole a from -126 to 127, and floor(log2(a)) for positive a, both in float32.
power_of_two = _unary(_power_of_two, common=SINGLE)
binary_exponent = _unary(_binary_exponent, common=SINGLE)


def _address(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> ir.Value:
    array_kind, index_kind = kinds[:2]
    pairs = [(values[1], index_kind)]
    if isinstance(index_kind, types.BaseTuple):
        pairs = list(zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True))
    indices = [context.cast(builder, *pair, types.intp) for pair in pairs]
    array = context.make_array(array_kind)(context, builder, values[0])
    pointer = cgutils.get_item_pointer(context, builder, array_kind, array, indices)
    return builder.bitcast(pointer, LanesType(array_kind.dtype).llvm.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The 16 elements of a C-contiguous array from `array[index]` on. Bounds are not checked."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.load(_address(context, builder, signature.args, values), align=4)

    return (LanesType(array.dtype)(array, index), generate) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        lanes = _convert(context, builder, values[2], value, LanesType(array.dtype))
        builder.store(lanes, _address(context, builder, signature.args, values), align=4)

    return (types.void(array, index, value), generate) if array.layout == "C" else None

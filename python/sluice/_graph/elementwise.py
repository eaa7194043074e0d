"""Ops that compute each element by a formula."""

from collections.abc import Callable, Sequence
from typing import Any

from .._native import Error
from .._types import BY_NAME, DType
from .graph import Graph, Value, listed
from .scalars import Body, Scalar
from .sizes import Extent, Shape, Size

Operand = Value | Size | float
Formula = Callable[..., Scalar | float]


def broadcast_shape(*shapes: Sequence[Extent]) -> Shape:
    """Only an extent that is known to be 1 is stretched. The others must agree at launch."""
    result: list[Extent] = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        extents = [shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1]
        known = {extent for extent in extents if isinstance(extent, int)}
        if len(known) > 1:
            raise Error(f"the extents {listed(sorted(known))} cannot be broadcast together")
        result.append(next(iter(known or extents), 1))
    return tuple(result)


def _with_sign(value: Value, dtype: DType) -> Value:
    if value.dtype == dtype:
        return value
    return value.graph.op(f"tensor.bitcast {value} : {value.type} to $type", dtype, value.shape)


def _signless(dtype: DType) -> DType:
    return BY_NAME[dtype.name.removeprefix("u")]


def empty(graph: Graph, dtype: DType, shape: Sequence[Extent]) -> Value:
    sizes = listed(graph.index(extent) for extent in shape if isinstance(extent, Size))
    return graph.op(f"tensor.empty({sizes}) : $type", dtype, shape)


def generic(
    graph: Graph,
    inputs: Sequence[tuple[Value, Sequence[int | None]]],
    formula: Callable[[Body, list[Scalar]], Scalar | float],
    dtype: DType,
    shape: Sequence[Extent],
    reduction: tuple[Value, Sequence[int]] | None = None,
) -> Value:
    """A `linalg.generic`. Each input comes with the loop of each axis, or None for position 0.

    There is a loop for each axis of `shape`. A `reduction` gives the initial values and their
    loops, and the others are reduced; the formula's last element is then the running value.
    """
    start, kept = reduction or (empty(graph, _signless(dtype), shape), range(len(shape)))
    operands = [(_with_sign(v, _signless(v.dtype)), axes) for v, axes in (*inputs, (start, kept))]
    body = Body(graph)
    types = [*(value.dtype for value, _ in inputs), dtype]
    elements = [Scalar(body, f"%{graph.fresh_name()}", each) for each in types]
    result = formula(body, elements if reduction else elements[:-1])
    result = result.to(dtype) if isinstance(result, Scalar) else body.constant(result, dtype)

    loops = listed(f"d{loop}" for loop in range(len(shape)))
    maps = listed(
        f"affine_map<({loops}) -> ({listed(0 if loop is None else f'd{loop}' for loop in axes)})>"
        for _, axes in operands
    )
    kinds = listed('"parallel"' if loop in kept else '"reduction"' for loop in range(len(shape)))
    *read, start = (value for value, _ in operands)
    ins = f"ins({listed(read)} : {listed(value.type for value in read)}) " if read else ""
    lines = [
        f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
        f"    {ins}outs({start} : {start.type}) {{",
        f"^body({listed(f'{each}: {each.dtype.signless}' for each in elements)}):",
        *(f"  {line}" for line in body.lines),
        f"  linalg.yield {result} : {dtype.signless}",
        "} -> $type",
    ]
    return _with_sign(graph.op("\n".join(lines), start.dtype, start.shape), dtype)


def broadcast_loops(value: Value, shape: Sequence[Extent]) -> list[int | None]:
    first = len(shape) - value.rank
    if first < 0:
        raise Error(f"a tensor of rank {value.rank} cannot be broadcast to rank {len(shape)}")
    return [
        None if extent == 1 and shape[axis] != 1 else axis
        for axis, extent in enumerate(value.shape, first)
    ]


def apply(formula: Formula, *operands: Operand | None, dtype: DType | None = None) -> Value:
    """Broadcasts the tensors, and gives the formula their elements, half types as f32.

    Numbers and None reach the formula as they are. `dtype` defaults to that of the first tensor.
    """
    tensors = [each for each in operands if isinstance(each, Value)]
    graph, shape = tensors[0].graph, broadcast_shape(*(each.shape for each in tensors))
    indices = {each: graph.index(each) for each in operands if isinstance(each, Size)}

    def compute(body: Body, elements: list[Scalar]) -> Scalar | float:
        widened = iter(each.to(each.dtype.accumulator) for each in elements)

        def term(operand: Any) -> Any:
            if isinstance(operand, Size):
                return body.from_index(indices[operand]).to(tensors[0].dtype.accumulator)
            return next(widened) if isinstance(operand, Value) else operand

        return formula(*map(term, operands))

    inputs = [(each, broadcast_loops(each, shape)) for each in tensors]
    return generic(graph, inputs, compute, dtype or tensors[0].dtype, shape)


def cast(value: Value, dtype: DType) -> Value:
    return value if value.dtype == dtype else apply(lambda x: x, value, dtype=dtype)


def generate(
    graph: Graph, formula: Callable[[Body], Scalar | float], dtype: DType, shape: Sequence[Extent]
) -> Value:
    """A tensor made from positions and constants alone."""
    return generic(graph, [], lambda body, _: formula(body), dtype, shape)


def full(graph: Graph, number: float, dtype: DType, shape: Sequence[Extent]) -> Value:
    return generate(graph, lambda _: number, dtype, shape)


def stack_extents(graph: Graph, extents: Sequence[Extent]) -> Value:
    """A 1-D tensor of int64."""
    dtype = BY_NAME["int64"]
    elements = [
        graph.op(f"arith.index_cast {graph.index(each)} : index to i64", dtype, ())
        for each in extents
    ]
    shape = [len(extents)]
    return graph.op(f"tensor.from_elements {listed(elements)} : $type", dtype, shape)

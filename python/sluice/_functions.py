"""Each op as a function, with PyTorch's names and defaults, or Paddle's where only it has the op.

Callers pass their own tensors. A body runs once for each kind of call, on graph values.
"""

# The bodies return graph values, and their callers get their own kind of tensor.
# mypy: disable-error-code="attr-defined, no-any-return, return-value"

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

from ._graph import Extent, Given, Value
from ._library import shape_of
from ._native import Error
from ._tracing import traced
from ._types import F64, I64, U8, dtype_named, one_of, packing_bits, real, whole, wholes

__all__ = [
    "amax",
    "amin",
    "block_diag",
    "causal_softmax",
    "embedding",
    "embedding_bag",
    "group_norm",
    "hsigmoid_loss",
    "instance_norm",
    "is_same_shape",
    "layer_norm",
    "matrix_rank",
    "mean",
    "normalize",
    "pad",
    "prod",
    "rms_norm",
    "scaled_embedding",
    "softmax",
    "sum",
    "tril",
    "triu",
    "vector_norm",
    "zero_pad1d",
    "zero_pad2d",
    "zero_pad3d",
]

Tensor: TypeAlias = Any
"""Any object with `__dlpack__`."""
TensorT = TypeVar("TensorT", bound=Tensor)
ElementType: TypeAlias = Any
"""A name, or a type of any framework."""


def unpacked(table: Given, bits: int | None) -> Value:
    """The floats that a table stands for, if it has `bits`."""
    if bits is None:
        return table.fix_width()
    if table.dtype != U8:
        raise Error(f"with 'bits', '{table.name}' must be uint8, but is {table.dtype.name}")
    return table.graph.op("dequantize", [table.fix_width()], bits=packing_bits(bits))


def _table_settings(
    padding_idx: int | None, max_norm: float | None, norm_type: float, by_freq: bool, sparse: bool
) -> dict[str, Any]:
    return {
        "padding_idx": None if padding_idx is None else whole("padding_idx", padding_idx),
        "max_norm": None if max_norm is None else real("max_norm", max_norm),
        "norm_type": None if max_norm is None else real("norm_type", norm_type),
        "scale_grad_by_freq": bool(by_freq),
        "sparse": bool(sparse),
    }


@traced
def embedding(
    input: TensorT,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
    *,
    bits: int | None = None,
    out: Tensor | None = None,
) -> TensorT:
    """The rows of `weight` that `input` names. `max_norm` scales them, but not `weight`. With
    `bits`, `weight` is as `quantize` gives it."""
    settings = _table_settings(padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)
    return weight.graph.op("embedding", [unpacked(weight, bits), input], **settings)


@traced
def embedding_bag(
    input: TensorT,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
    *,
    bits: int | None = None,
    out: Tensor | None = None,
) -> TensorT:
    """The `sum`, `mean` or `max` of each bag of rows. A bag is a row of a 2-D `input`, or the ids
    from one of the `offsets` to the next. With `bits`, `weight` is as `quantize` gives it."""
    settings = {
        **_table_settings(padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse),
        "mode": {"bag_mode": one_of("mode", mode, ("sum", "mean", "max"))},
        "include_last_offset": bool(include_last_offset) and offsets is not None,
    }
    if weight.dtype == U8 and bits is None:
        raise Error(f"'{weight.name}' is uint8; if it is a packed table, pass bits=8 or bits=4")
    operands = unpacked(weight, bits), input, offsets, per_sample_weights
    return weight.graph.op("embedding_bag", operands, **settings)


def _scaled_term(table: Given, ids: Given, name: str, alpha: float) -> list[Value]:
    dtype = table.dtype
    factor = table.graph.number(name, alpha, dtype.accumulator if dtype.is_float else I64)
    if not dtype.is_float and alpha != int(alpha):
        raise Error(f"integer tables need whole alphas, but '{name}' is {alpha}")
    return [table.fix_width(), ids, factor]


@traced
def scaled_embedding(
    i1: TensorT,
    table1: Tensor,
    i2: Tensor | None = None,
    table2: Tensor | None = None,
    alpha1: float = 1,
    alpha2: float = 1,
    *,
    out: Tensor | None = None,
) -> TensorT:
    """`alpha1 * table1[i1] + alpha2 * table2[i2]`. The second term is optional."""
    if (i2 is None) != (table2 is None):
        raise Error("expects 'i2' and 'table2' together")
    first = _scaled_term(table1, i1, "alpha1", alpha1)
    second = _scaled_term(table2, i2, "alpha2", alpha2) if table2 and i2 else (None, None, None)
    return table1.graph.op("scaled_embedding", [*first, *second])


def as_extent(name: str, value: Any) -> Extent:
    return value if isinstance(value, Value) else whole(name, value)


def _pad(input: Given, name: str, amounts: Any, mode: str, value: Any, skipped: int = 0) -> Value:
    """`amounts` are pairs from the last axis back, after the last `skipped`."""
    if not isinstance(amounts, list | tuple) or len(amounts) % 2:
        raise Error(f"'{name}' must be a list of pairs of amounts, but is {amounts!r:.60}")
    flat = [0, 0] * skipped + [as_extent(name, each) for each in amounts]
    if len(flat) > 2 * input.rank:
        raise Error(f"'{name}' needs {len(flat) // 2} axes, but 'input' has rank {input.rank}")
    graph, rising = input.graph, (flat + [0] * (2 * input.rank - len(flat)))[::-1]
    sides = [
        [amount and graph.amount(f"{side}{axis}", amount) for axis, amount in enumerate(own)]
        for side, own in (("low", rising[1::2]), ("high", rising[::2]))
    ]
    one_of("mode", mode, ("constant", "reflect", "replicate", "circular"))
    fill = None if value is None else graph.number("value", value, input.dtype)
    return graph.add("pad", input, mode, *sides, fill)


@traced
def pad(
    input: TensorT,
    pad: Sequence[int],
    mode: str = "constant",
    value: float | None = None,
    *,
    out: Tensor | None = None,
) -> TensorT:
    """Extends or crops axes by pairs of amounts, the last axis first. `mode` is `constant`,
    `reflect`, `replicate` or `circular`."""
    if mode != "constant" and value == 0:
        value = None
    return _pad(input, "pad", pad, mode, value)


def _zero_pad(input: Given, padding: Any, data_format: str, axes: str) -> Value:
    formats = [f"NC{axes}", f"N{axes}C"]
    skipped = formats.index(one_of("data_format", data_format, formats))
    amounts = list(padding) if isinstance(padding, list | tuple) else [padding]
    if len(amounts) == 1:
        amounts *= 2 * len(axes)
    if len(amounts) != 2 * len(axes):
        raise Error(f"'padding' must be one amount or {2 * len(axes)}, but has {len(amounts)}")
    return _pad(input, "padding", amounts, "constant", None, skipped)


@traced
def zero_pad1d(
    input: TensorT,
    padding: int | Sequence[int],
    data_format: str = "NCL",
    *,
    out: Tensor | None = None,
) -> TensorT:
    """Zeros on each side, or `(left, right)`. `NLC` has the channels last."""
    return _zero_pad(input, padding, data_format, "L")


@traced
def zero_pad2d(
    input: TensorT,
    padding: int | Sequence[int],
    data_format: str = "NCHW",
    *,
    out: Tensor | None = None,
) -> TensorT:
    """Zeros on each side, or `(left, right, top, bottom)`. `NHWC` has the channels last."""
    return _zero_pad(input, padding, data_format, "HW")


@traced
def zero_pad3d(
    input: TensorT,
    padding: int | Sequence[int],
    data_format: str = "NCDHW",
    *,
    out: Tensor | None = None,
) -> TensorT:
    """Zeros on each side, or `(left, right, top, bottom, front, back)`. `NDHWC` has the channels
    last."""
    return _zero_pad(input, padding, data_format, "DHW")


@traced
def block_diag(*tensors: TensorT, out: Tensor | None = None) -> TensorT:
    """The blocks along the diagonal of a matrix of zeros, in the type that holds them all."""
    if not tensors:
        raise Error("expects at least one block")
    graph = tensors[0].graph
    blocks = graph.add("promote", tensors)
    return graph.op("block_diag", [[blocks[number] for number in range(len(tensors))]])


def _mask(op: str, input: Given, diagonal: Any) -> Value:
    graph = input.graph
    return graph.op(op, [input, graph.amount("diagonal", as_extent("diagonal", diagonal))])


@traced
def tril(input: TensorT, diagonal: int = 0, *, out: Tensor | None = None) -> TensorT:
    """Zeroes the elements above a diagonal."""
    return _mask("tril", input, diagonal)


@traced
def triu(input: TensorT, diagonal: int = 0, *, out: Tensor | None = None) -> TensorT:
    """Zeroes the elements below a diagonal."""
    return _mask("triu", input, diagonal)


@traced
def causal_softmax(
    input: TensorT, diagonal: int | None = None, *, out: Tensor | None = None
) -> TensorT:
    """A softmax over the columns `j <= i + diagonal` of each row `i`. By default the last row sees
    them all."""
    if diagonal is None:
        return input.graph.op("causal_softmax", [input, None])
    return _mask("causal_softmax", input, diagonal)


def _converted(input: Given, dtype: ElementType | None) -> Value:
    return input if dtype is None else input.graph.add("convert", input, dtype_named(dtype))


def _along_axis(op: str, input: Given, value: Value, dim: int, **settings: Any) -> Value:
    """As in PyTorch, a tensor of rank 0 counts as a vector."""
    graph = input.graph
    vector = value if input.rank else graph.add("reshape", value, [1])
    result = graph.op(op, [vector], axis=whole("dim", dim), **settings)
    return result if input.rank else graph.add("reshape", result, [])


@traced
def softmax(
    input: TensorT, dim: int = -1, dtype: ElementType | None = None, *, out: Tensor | None = None
) -> TensorT:
    """A softmax along the axis `dim`. With a `dtype`, `input` is converted first."""
    return _along_axis("softmax", input, _converted(input, dtype), dim)


def _reduce(op: str, input: Given, dim: Any, keepdim: bool, dtype: Any, **settings: Any) -> Value:
    axes = [] if dim is None else wholes("dim", dim)
    axes = [] if input.rank == 0 and axes in ([0], [-1]) else axes
    value = _converted(input, dtype)
    return input.graph.op(op, [value], axes=axes, keepdim=bool(keepdim), **settings)


def _total(kind: str, input: Given, dim: Any, keepdim: bool, dtype: Any) -> Value:
    if dtype is None and kind in ("sum", "prod") and not input.dtype.is_float:
        dtype = I64.name
    return _reduce("reduce", input, dim, keepdim, dtype, kind={"reduce_kind": kind})


@traced
def sum(
    input: TensorT,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: ElementType | None = None,
    out: Tensor | None = None,
) -> TensorT:
    """The sum over the axes `dim`, or over all. Integers and bools give int64, or `dtype`."""
    return _total("sum", input, dim, keepdim, dtype)


@traced
def mean(
    input: TensorT,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: ElementType | None = None,
    out: Tensor | None = None,
) -> TensorT:
    """The mean of floats over the axes `dim`, or over all."""
    return _total("mean", input, dim, keepdim, dtype)


@traced
def prod(
    input: TensorT,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: ElementType | None = None,
    out: Tensor | None = None,
) -> TensorT:
    """The product over the axes `dim`, or over all. Integers and bools give int64, or `dtype`."""
    return _total("prod", input, dim, keepdim, dtype)


@traced
def amax(
    input: TensorT,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
) -> TensorT:
    """The largest element over the axes `dim`, or over all."""
    return _total("max", input, dim, keepdim, None)


@traced
def amin(
    input: TensorT,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
) -> TensorT:
    """The smallest element over the axes `dim`, or over all."""
    return _total("min", input, dim, keepdim, None)


def _row_norm(op: str, input: Given, normalized_shape: Any, parameters: Any, eps: float) -> Value:
    is_list = isinstance(normalized_shape, list | tuple)
    row = [
        as_extent("normalized_shape", each)
        for each in (normalized_shape if is_list else [normalized_shape])
    ]
    shape = list(input.shape if input.example is None else input.example)
    pairs = zip(shape[::-1], row[::-1], strict=False)
    if not 0 < len(row) <= len(shape) or any(
        type(x) is type(y) is int and x != y for x, y in pairs
    ):
        raise Error(f"'normalized_shape' is {row}, but 'input' has shape {shape}")
    input.fix_last(len(row))
    value = input.graph.add("expect", input, input.dtype, [None] * (input.rank - len(row)) + row)
    return input.graph.op(op, [value, *parameters], axis=-len(row), eps=real("eps", eps))


@traced
def layer_norm(
    input: TensorT,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    out: Tensor | None = None,
) -> TensorT:
    """Centres and rescales over the last axes, whose extents are `normalized_shape`."""
    return _row_norm("layer_norm", input, normalized_shape, [weight, bias], eps)


@traced
def rms_norm(
    input: TensorT,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    out: Tensor | None = None,
) -> TensorT:
    """Rescales by the root mean square of the last axes. `eps` defaults to that of f32, or f64."""
    if eps is None:
        eps = 2.0**-52 if input.dtype == F64 else 2.0**-23
    return _row_norm("rms_norm", input, normalized_shape, [weight], eps)


def _channel_norm(op: str, operands: Any, eps: float, channels_last: bool, **groups: int) -> Value:
    input: Given = operands[0].fix_width() if channels_last else operands[0]
    settings = {"eps": real("eps", eps), "channels_last": bool(channels_last)}
    return input.graph.op(op, operands, **settings, **groups)


@traced
def group_norm(
    input: TensorT,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    channels_last: bool = False,
    out: Tensor | None = None,
) -> TensorT:
    """Centres and rescales each group of channels of each sample."""
    groups = whole("num_groups", num_groups)
    return _channel_norm("group_norm", [input, weight, bias], eps, channels_last, groups=groups)


@traced
def instance_norm(
    input: TensorT,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    channels_last: bool = False,
    out: Tensor | None = None,
) -> TensorT:
    """Centres and rescales each channel of each sample. Running statistics are an error."""
    if running_mean is not None or running_var is not None or not use_input_stats:
        raise Error("running statistics are not supported")
    return _channel_norm("instance_norm", [input, weight, bias], eps, channels_last)


@traced
def vector_norm(
    x: TensorT,
    ord: float = 2,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: ElementType | None = None,
    out: Tensor | None = None,
) -> TensorT:
    """The `ord`-norm over the axes `dim`, or over all. With a `dtype`, `x` is converted first."""
    return _reduce("vector_norm", x, dim, keepdim, dtype, p=real("ord", ord))


@traced
def normalize(
    input: TensorT, p: float = 2.0, dim: int = 1, eps: float = 1e-12, *, out: Tensor | None = None
) -> TensorT:
    """Scales the vectors along `dim` to a `p`-norm of 1."""
    value = input.fix_width() if dim in (-1, input.rank - 1) else input
    return _along_axis("normalize", input, value, dim, p=real("p", p), eps=real("eps", eps))


@traced
def hsigmoid_loss(
    input: Tensor,
    label: Tensor,
    num_classes: int | None,
    weight: Tensor,
    bias: Tensor | None = None,
    path_table: Tensor | None = None,
    path_code: Tensor | None = None,
    is_sparse: bool = False,
    *,
    exact_path: bool = False,
    return_pre_out: bool = False,
    out: Tensor | tuple[Tensor, Tensor] | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """The loss `[N, 1]` of a hierarchical softmax. `exact_path` leaves out the ln 2 that Paddle
    adds for each slot past a path's end. `return_pre_out` gives each slot's softplus too."""
    is_default_tree = path_table is None and num_classes is not None
    settings = {
        "num_classes": whole("num_classes", num_classes) if is_default_tree else None,
        "exact_path": bool(exact_path),
        "sparse": bool(is_sparse),
    }
    operands = input.fix_width(), label, weight.fix_width(), bias, path_table, path_code
    loss = input.graph.op("hsigmoid_loss", operands, **settings)
    return (loss, loss[1]) if return_pre_out else loss


@traced
def matrix_rank(
    input: TensorT,
    tol: float | Tensor | None = None,
    hermitian: bool = False,
    *,
    atol: float | Tensor | None = None,
    rtol: float | Tensor | None = None,
    out: Tensor | None = None,
) -> TensorT:
    """Counts each matrix's singular values above `max(atol, rtol * largest)`, or above `tol`."""
    tolerances = [
        each if each is None or isinstance(each, Value) else input.graph.number(name, each, F64)
        for name, each in (("atol", atol), ("rtol", rtol), ("tol", tol))
    ]
    return input.graph.op("matrix_rank", [input, *tolerances], hermitian=bool(hermitian))


def is_same_shape(x: Tensor, y: Tensor) -> bool:
    """Whether two tensors have the same rank and extents. Each may be dense, COO or CSR."""
    # Every extent is known here, and the op would fold to this.
    return shape_of("x", x) == shape_of("y", y)

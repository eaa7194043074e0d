"""Each op as a function, with PyTorch's names and defaults, or Paddle's where only it has the op.

Callers pass their own tensors. A body runs once for each kind of call, on graph values.
"""

# The bodies return graph values, and their callers get their own kind of tensor.
# mypy: disable-error-code="return-value"

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

from ._graph import ops, tables
from ._graph.elementwise import cast
from ._graph.graph import Value, listed
from ._graph.shapes import all_known, reshape, with_shape
from ._graph.sizes import Extent, Size
from ._library import shape_of
from ._native import Error
from ._tracing import traced
from ._types import F64, dtype_named, promote_tensors, real, whole, wholes

Tensor: TypeAlias = Any
"""Any object with `__dlpack__`."""
TensorT = TypeVar("TensorT", bound=Tensor)


def _table_settings(
    padding_idx: int | None, max_norm: float | None, norm_type: float, by_freq: bool, sparse: bool
) -> ops.Settings:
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
    weight = weight if bits is None else tables.dequantize(weight, bits)
    settings = _table_settings(padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)
    return ops.embedding(input, weight, settings)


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
    weight = weight if bits is None else tables.dequantize(weight, bits)
    settings = {
        **_table_settings(padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse),
        "include_last_offset": bool(include_last_offset) and offsets is not None,
    }
    return ops.embedding_bag(mode, input, weight, offsets, per_sample_weights, settings)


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
    if i2 is None and table2 is None:
        return ops.scaled_embedding([(i1, table1, alpha1)])
    if i2 is None or table2 is None:
        raise Error("expects 'i2' and 'table2' together")
    return ops.scaled_embedding([(i1, table1, alpha1), (i2, table2, alpha2)])


def _extent(name: str, value: Any) -> Extent:
    return value if isinstance(value, Size) else whole(name, value)


def _sides(name: str, amounts: Any, rank: int, skipped: int = 0) -> list[tuple[Extent, Extent]]:
    """`amounts` are pairs from the last axis back, after the last `skipped`."""
    if not isinstance(amounts, list | tuple) or len(amounts) % 2:
        raise Error(f"'{name}' must be a list of pairs of amounts, but is {amounts!r:.60}")
    flat = [0, 0] * skipped + [_extent(name, each) for each in amounts]
    if len(flat) > 2 * rank:
        raise Error(f"'{name}' needs {len(flat) // 2} axes, but 'input' has rank {rank}")
    flat += [0] * (2 * rank - len(flat))
    return list(zip(flat[::2], flat[1::2], strict=True))[::-1]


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
    return ops.pad(input, _sides("pad", pad, input.rank), mode, value)


def _zero_pad(input: Value, padding: Any, data_format: str, axes: str) -> Value:
    formats = [f"NC{axes}", f"N{axes}C"]
    if data_format not in formats:
        raise Error(f"'data_format' must be one of {listed(formats)}, but is {data_format!r:.60}")
    amounts = list(padding) if isinstance(padding, list | tuple) else [padding]
    if len(amounts) == 1:
        amounts *= 2 * len(axes)
    if len(amounts) != 2 * len(axes):
        raise Error(f"'padding' must be one amount or {2 * len(axes)}, but has {len(amounts)}")
    sides = _sides("padding", amounts, input.rank, skipped=formats.index(data_format))
    return ops.pad(input, sides, "constant")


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
    dtype = promote_tensors([(each.dtype, each.rank) for each in tensors])
    return ops.block_diag([cast(each, dtype) for each in tensors])


@traced
def tril(input: TensorT, diagonal: int = 0, *, out: Tensor | None = None) -> TensorT:
    """Zeroes the elements above a diagonal."""
    return ops.mask("tril", input, _extent("diagonal", diagonal))


@traced
def triu(input: TensorT, diagonal: int = 0, *, out: Tensor | None = None) -> TensorT:
    """Zeroes the elements below a diagonal."""
    return ops.mask("triu", input, _extent("diagonal", diagonal))


@traced
def causal_softmax(
    input: TensorT, diagonal: int | None = None, *, out: Tensor | None = None
) -> TensorT:
    """A softmax over the columns `j <= i + diagonal` of each row `i`. By default the last row sees
    them all."""
    limit = None if diagonal is None else _extent("diagonal", diagonal)
    return ops.mask("causal_softmax", input, limit)


def _row_norm(
    op: str,
    input: Value,
    normalized_shape: Any,
    weight: Value | None,
    bias: Value | None,
    eps: float,
) -> Value:
    is_list = isinstance(normalized_shape, list | tuple)
    row = [
        _extent("normalized_shape", each)
        for each in (normalized_shape if is_list else [normalized_shape])
    ]
    shape = list(input.shape if input.example is None else input.example)
    if not 0 < len(row) <= len(shape) or any(
        all_known(pair) and pair[0] != pair[1] for pair in zip(shape[::-1], row[::-1], strict=False)
    ):
        raise Error(f"'normalized_shape' is {row}, but 'input' has shape {shape}")
    input.specialize(len(row))
    value = with_shape(input, [*input.shape[: -len(row)], *row])
    return ops.row_norm(op, value, -len(row), weight, bias, {"eps": real("eps", eps)})[0]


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
    return _row_norm("layer_norm", input, normalized_shape, weight, bias, eps)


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
    return _row_norm("rms_norm", input, normalized_shape, weight, None, eps)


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
    settings = {"eps": real("eps", eps), "channels_last": bool(channels_last)}
    return ops.channel_norm(input, whole("num_groups", num_groups), weight, bias, settings)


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
    settings = {"eps": real("eps", eps), "channels_last": bool(channels_last)}
    return ops.channel_norm(input, None, weight, bias, settings)


@traced
def vector_norm(
    x: TensorT,
    ord: float = 2,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
    out: Tensor | None = None,
) -> TensorT:
    """The `ord`-norm over the axes `dim`, or over all. With a `dtype`, `x` is converted first."""
    axes = [] if dim is None else wholes("dim", dim)
    value = x if dtype is None else cast(x, dtype_named(dtype))
    if x.rank == 0 and axes in ([0], [-1]):
        axes = []
    return ops.vector_norm(value, real("ord", ord), axes, bool(keepdim))


@traced
def normalize(
    input: TensorT, p: float = 2.0, dim: int = 1, eps: float = 1e-12, *, out: Tensor | None = None
) -> TensorT:
    """Scales the vectors along `dim` to a `p`-norm of 1."""
    value = input if input.rank else reshape(input, [1])
    unit = ops.normalize(value, real("p", p), whole("dim", dim), real("eps", eps))
    return unit if input.rank else reshape(unit, [])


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
    named = {"bias": bias, "path_table": path_table, "path_code": path_code}
    loss, pre_out = ops.hsigmoid_loss(input, label, weight, named, settings)
    return (loss, pre_out) if return_pre_out else loss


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
    return ops.matrix_rank(input, {"atol": atol, "rtol": rtol, "tol": tol}, bool(hermitian))


def is_same_shape(x: Tensor, y: Tensor) -> bool:
    """Whether two tensors have the same rank and extents. Each may be dense, COO or CSR."""
    # Every extent is known here, and the op would fold to this.
    return shape_of("x", x) == shape_of("y", y)

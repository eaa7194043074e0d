"""Each custom op's schema, and the shapes of its results for tensors that have no data."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import torch
from torch import Tensor

from .._graph.tables import packed_width, unpacked_width
from .._types import dtype_named, promote_tensors

Fake = Callable[..., Any]
SIGNATURES: dict[str, tuple[str, Fake]] = {}


def _op(name: str, schema: str) -> Callable[[Fake], Fake]:
    """A fake gets all of the op's arguments by name."""

    def register(fake: Fake) -> Fake:
        SIGNATURES[name] = schema, fake
        return fake

    return register


_AFFINE = "Tensor? weight=None, Tensor? bias=None"


@_op("tril", "Tensor input, SymInt diagonal=0")
@_op("triu", "Tensor input, SymInt diagonal=0")
@_op("causal_softmax", "Tensor input, SymInt? diagonal=None")
@_op("layer_norm", f"Tensor input, SymInt[1] normalized_shape, {_AFFINE}, float eps=1e-05")
@_op("rms_norm", "Tensor input, SymInt[1] normalized_shape, Tensor? weight=None, float? eps=None")
@_op(
    "group_norm",
    f"Tensor input, int num_groups, {_AFFINE}, float eps=1e-05, bool channels_last=False",
)
@_op(
    "instance_norm",
    f"Tensor input, Tensor? running_mean=None, Tensor? running_var=None, {_AFFINE}, "
    "bool use_input_stats=True, float momentum=0.1, float eps=1e-05, bool channels_last=False",
)
@_op("normalize", "Tensor input, float p=2., int dim=1, float eps=1e-12")
def _same_shape(input: Tensor, **_: Any) -> Tensor:
    return input.new_empty(input.shape)


@_op(
    "embedding",
    "Tensor input, Tensor weight, int? padding_idx=None, float? max_norm=None, float norm_type=2., "
    "bool scale_grad_by_freq=False, bool sparse=False, int? bits=None",
)
def _embedding(input: Tensor, weight: Tensor, bits: int | None = None, **_: Any) -> Tensor:
    weight = _dequantize(weight, bits) if bits else weight
    return weight.new_empty((*input.shape, weight.shape[-1]))


@_op("quantize", "Tensor weight, int bits=8")
def _quantize(weight: Tensor, bits: int) -> Tensor:
    shape = weight.shape[0], packed_width(weight.shape[1], bits)
    return weight.new_empty(shape, dtype=torch.uint8)


@_op("dequantize", "Tensor weight, int bits")
def _dequantize(weight: Tensor, bits: int) -> Tensor:
    shape = weight.shape[0], unpacked_width(weight.shape[1], bits)
    return weight.new_empty(shape, dtype=torch.float32)


@_op(
    "embedding_bag",
    "Tensor input, Tensor weight, Tensor? offsets=None, float? max_norm=None, float norm_type=2., "
    'bool scale_grad_by_freq=False, str mode="mean", bool sparse=False, '
    "Tensor? per_sample_weights=None, bool include_last_offset=False, int? padding_idx=None, "
    "int? bits=None",
)
def _embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None,
    include_last_offset: bool,
    bits: int | None,
    **_: Any,
) -> Tensor:
    bags = input.shape[0] if offsets is None else offsets.shape[0] - int(include_last_offset)
    return _embedding(input.new_empty(bags), weight, bits)


@_op(
    "embedding_bag_collection",
    'Tensor ids, Tensor[] tables, Tensor offsets, str mode="sum", Tensor? per_sample_weights=None, '
    'int[]? feature_tables=None, int[1]? bits=None, bool sparse=False, str bad_ids="error"',
)
def _embedding_bag_collection(
    tables: Sequence[Tensor],
    offsets: Tensor,
    feature_tables: Sequence[int] | None,
    bits: Sequence[int] | None,
    **_: Any,
) -> Tensor:
    if bits:
        tables = [
            table if table.is_floating_point() else _dequantize(table, number)
            for table, number in zip(tables, cycle(bits))
        ]
    widths = [tables[number].shape[1] for number in feature_tables or range(len(tables))]
    dtype = torch.float64 if any(t.dtype == torch.float64 for t in tables) else torch.float32
    return tables[0].new_empty(((offsets.shape[0] - 1) // len(widths), sum(widths)), dtype=dtype)


@_op(
    "scaled_embedding",
    "Tensor i1, Tensor table1, Tensor? i2=None, Tensor? table2=None, Scalar alpha1=1, "
    "Scalar alpha2=1",
)
def _scaled_embedding(i1: Tensor, table1: Tensor, **_: Any) -> Tensor:
    return _embedding(i1, table1)


@_op("pad", 'Tensor input, SymInt[] pad, str mode="constant", Scalar? value=None')
def _pad(input: Tensor, pad: Sequence[int], **_: Any) -> Tensor:
    shape = list(input.shape)
    for number, amount in enumerate(pad):
        shape[-1 - number // 2] += amount
    return input.new_empty(shape)


@_op("zero_pad1d", 'Tensor input, SymInt[2] padding, str data_format="NCL"')
@_op("zero_pad2d", 'Tensor input, SymInt[4] padding, str data_format="NCHW"')
@_op("zero_pad3d", 'Tensor input, SymInt[6] padding, str data_format="NCDHW"')
def _zero_pad(input: Tensor, padding: Sequence[int], data_format: str) -> Tensor:
    amounts = list(padding) * (2 * len(data_format) - 4 if len(padding) == 1 else 1)
    return _pad(input, [0, 0] * data_format.endswith("C") + amounts)


@_op("block_diag", "Tensor[] tensors")
def _block_diag(tensors: Sequence[Tensor]) -> Tensor:
    sides = zip(*((1, 1, *each.shape)[-2:] for each in tensors), strict=True)
    dtype = promote_tensors([(dtype_named(each.dtype), each.dim()) for each in tensors])
    return tensors[0].new_empty([sum(side) for side in sides], dtype=getattr(torch, dtype.name))


@_op(
    "vector_norm",
    "Tensor x, float ord=2., int[1]? dim=None, bool keepdim=False, ScalarType? dtype=None",
)
def _vector_norm(
    x: Tensor, dim: Sequence[int] | None, keepdim: bool, dtype: torch.dtype | None, **_: Any
) -> Tensor:
    return x.new_empty(x.sum(dim or None, keepdim).shape, dtype=dtype)


@_op(
    "hsigmoid_loss",
    "Tensor input, Tensor label, int? num_classes, Tensor weight, Tensor? bias=None, "
    "Tensor? path_table=None, Tensor? path_code=None, bool is_sparse=False, "
    "bool exact_path=False, bool return_pre_out=False",
)
def _hsigmoid_loss(
    input: Tensor, num_classes: int, path_table: Tensor | None, return_pre_out: bool, **_: Any
) -> list[Tensor]:
    depth = (num_classes - 1).bit_length() if path_table is None else path_table.shape[1]
    return [input.new_empty((input.shape[0], width)) for width in (1, depth)[: 1 + return_pre_out]]


@_op(
    "matrix_rank",
    "Tensor input, Tensor? tol=None, bool hermitian=False, Tensor? atol=None, Tensor? rtol=None",
)
def _matrix_rank(input: Tensor, hermitian: bool, **tolerances: Tensor | None) -> Tensor:
    shapes = [each.shape for each in tolerances.values() if each is not None]
    return input.new_empty(torch.broadcast_shapes(input.shape[:-2], *shapes), dtype=torch.int64)

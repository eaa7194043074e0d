"""ATen ops of whole models that are written in other ATen ops."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from ._model_ops import MODEL_LOWERINGS
from ._precision import wide_type
from ._steps import aten


def _split(input: Tensor, sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    ends = accumulate(sizes)
    return [aten.slice(input, dim, end - size, end) for end, size in zip(ends, sizes, strict=True)]


def _batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Tensor, variance: Tensor, momentum: float, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The factor depends on weights alone, and so is worked out when the model is opened."""
    wide, shape = wide_type(x.dtype), [-1] + [1] * (x.dim() - 2)
    factor = (variance.to(wide) + eps).rsqrt()
    y = (x - mean.to(wide).view(shape)) * (factor if weight is None else factor * weight).view(
        shape
    )
    return (y if bias is None else y + bias.view(shape)).to(x.dtype), mean[:0], mean[:0]


def _variance(
    x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> Tensor:
    wide = x.to(wide_type(x.dtype))
    centred = wide - wide.mean(dim, keepdim=True)
    biased = (centred * centred).mean(dim, keepdim=keepdim)
    count, less = x.numel() // biased.numel(), 1 if correction is None else correction
    if less:
        biased = biased * count / torch.sym_max(count - less, 0)
    return biased.to(x.dtype)


def _extremes(find: Callable[..., Tensor], locate: Callable[..., Tensor]) -> Callable[..., Any]:
    return lambda x, dim, keepdim=False: (find(x, dim, keepdim), locate(x, dim, keepdim))


def _log_softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    wide = x.to(wide_type(x.dtype))
    shifted = wide - wide.amax(dim, keepdim=True)
    found = shifted - shifted.exp().sum(dim, keepdim=True).log()
    return found if half_to_float else found.to(x.dtype)


def _repeat(x: Tensor, counts: Sequence[int]) -> Tensor:
    shape = [1] * (len(counts) - x.dim()) + list(x.shape)
    pairs = list(zip(counts, shape, strict=True))
    spread = x.reshape([n for _, own in pairs for n in (1, own)]).expand(
        [n for pair in pairs for n in pair]
    )
    return spread.reshape([count * own for count, own in pairs])


def _sign(x: Tensor) -> Tensor:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


def _locate(find: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The first position of the extreme, which is a NaN if there is one."""

    def locate(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        if dim is None or x.dim() == 0:
            return locate(x.reshape(-1), 0).reshape([1] * x.dim() * keepdim)
        positions = torch.arange(x.shape[dim]).view([-1] + [1] * (x.dim() - 1 - dim % x.dim()))
        is_extreme = (x == find(x, dim, True)) | (x != x)
        return torch.where(is_extreme, positions, 2**62).amin(dim, keepdim)

    return locate


def _one_hot(ids: Tensor, num_classes: int = -1) -> Any:
    if num_classes < 0:
        return NotImplemented
    # The lookup checks each id. Counted from 1, no class matches the 0 of an id that is skipped.
    classes = torch.arange(1, num_classes + 1)
    return (torch.nn.functional.embedding(ids, classes[:, None]) == classes).long()


def _bucketize(
    x: Tensor, bounds: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    is_below = x[..., None] < bounds if right else x[..., None] <= bounds
    return (~is_below).sum(-1, dtype=torch.int32 if out_int32 else torch.int64)


def _bilinear(left: Tensor, right: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    halves = torch.nn.functional.linear(right, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    y = (halves * left[..., None, :]).sum(-1)
    return y if bias is None else y + bias


def _fill_masked(
    x: Tensor, indices: Sequence[Tensor | None], value: Tensor, accumulate: bool = False
) -> Any:
    mask = indices[0]
    if len(indices) > 1 or mask is None or mask.dtype != torch.bool or value.dim() or accumulate:
        return NotImplemented
    return torch.where(mask.reshape(mask.shape + (1,) * (x.dim() - mask.dim())), value, x)


def _replace_slice(
    x: Tensor, part: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Any:
    if step != 1:
        return NotImplemented
    before = aten.slice(x, dim, 0, start or 0)
    after = aten.slice(x, dim, before.shape[dim] + part.shape[dim])
    return torch.cat([before, part.to(x.dtype), after], dim)


def _einsum(equation: str, tensors: Sequence[Tensor], *, path: Any = None) -> Any:
    """A plain product of two stays whole, since reshapes around it would hide attention."""
    terms, _, result = equation.replace(" ", "").partition("->")
    labels = terms.replace(",", "") + result
    is_product = len(tensors) == 2 and all(labels.count(each) > 1 for each in labels)
    if is_product and all(each.is_floating_point() for each in tensors):
        return NotImplemented
    return aten.einsum.default.decompose(equation, tensors, path=path)


_DECOMPOSITIONS: dict[OpOverload, Callable[..., Any]] = {
    aten._log_softmax.default: _log_softmax,
    aten._native_batch_norm_legit_no_training.default: _batch_norm,
    aten.argmax.default: _locate(torch.amax),
    aten.argmin.default: _locate(torch.amin),
    aten.bilinear.default: _bilinear,
    aten.bucketize.Tensor: _bucketize,
    aten.copy.default: lambda x, source, non_blocking=False: source.to(x.dtype).expand_as(x),
    aten.einsum.default: _einsum,
    aten.index_put.default: _fill_masked,
    aten.one_hot.default: _one_hot,
    aten.slice_scatter.default: _replace_slice,
    aten.select_scatter.default: lambda x, part, dim, index: _replace_slice(
        x, part.unsqueeze(dim), dim, index
    ),
    aten.clamp.Tensor: torch._refs.clamp,
    aten.elu.default: torch._refs.nn.functional.elu,
    aten.hardtanh.default: lambda x, low=-1, high=1: x.clamp(low, high),
    aten.isnan.default: lambda x: x != x,
    aten.max.dim: _extremes(torch.amax, torch.argmax),
    aten.min.dim: _extremes(torch.amin, torch.argmin),
    aten.repeat.default: _repeat,
    aten.sign.default: _sign,
    aten.split_with_sizes.default: _split,
    aten.var.correction: _variance,
}


def decompositions() -> Any:
    """For `run_decompositions`: PyTorch's own, but for the ops that have a lowering."""
    table = torch.export.default_decompositions()
    for op in MODEL_LOWERINGS:
        if op in table:
            del table[op]
    table.update(_DECOMPOSITIONS)
    return table

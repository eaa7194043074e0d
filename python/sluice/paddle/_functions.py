"""Paddle's functions. As in its dynamic mode, `name` has no effect."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from .. import _functions as plain
from .._library import shape_of
from .._native import Error
from .._types import wholes
from ._autograd import run

_FORMATS = {3: ("NCL", "NLC"), 4: ("NCHW", "NHWC"), 5: ("NCDHW", "NDHWC")}


def as_numbers(given: Any) -> Any:
    """Paddle takes a tensor wherever it takes a number or a list of them."""
    if isinstance(given, list | tuple):
        return [as_numbers(each) for each in given]
    return given.tolist() if hasattr(given, "tolist") else given


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    mode: str = "mean",
    per_sample_weights: Tensor | None = None,
    padding_idx: int | None = None,
    sparse: bool = False,
    include_last_offset: bool = False,
    name: str | None = None,
) -> Tensor:
    """The `sum`, `mean` or `max` of each bag of rows. A bag is a row of a 2-D `input`, or the ids
    from one of the `offsets` to the next. With `sparse`, the gradient is `SelectedRows`."""
    return run(
        plain.embedding_bag,
        input,
        weight,
        offsets,
        mode=mode,
        sparse=sparse,
        per_sample_weights=per_sample_weights,
        include_last_offset=include_last_offset,
        padding_idx=padding_idx,
    )


def pad_spatial_axes(
    x: Tensor, amounts: Sequence[int], mode: str, value: float, data_format: str | None
) -> Tensor:
    """`amounts` is the first part of `(left, right, top, bottom, front, back)`."""
    rank = len(shape_of("x", x))
    if rank not in _FORMATS or len(amounts) != 2 * (rank - 2):
        raise Error(
            f"pad: {len(amounts)} amounts for the spatial axes do not suit 'x', of rank {rank}"
        )
    first, last = _FORMATS[rank]
    if data_format is not None and str(data_format).upper() not in (first, last):
        raise Error(f"pad: 'data_format' must be {first} or {last}, but is {data_format!r:.60}")
    skipped = [0, 0] if str(data_format).upper() == last else []
    return run(plain.pad, x, [*skipped, *amounts], mode, value if mode == "constant" else None)


def pad(
    x: Tensor,
    pad: Sequence[int] | Tensor,
    mode: str = "constant",
    value: float = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Tensor:
    """Extends or crops axes by pairs of amounts.

    The pairs are for the spatial axes of `data_format`, from the last one back, if there is one for
    each of those, if `pad` is a tensor, or if the mode is not `constant`. Otherwise they start at
    the first axis if there is one for every axis, and else at the last.
    """
    amounts, rank = wholes("pad", as_numbers(pad)), len(shape_of("x", x))
    if amounts and (mode != "constant" or isinstance(pad, Tensor) or len(amounts) == 2 * rank - 4):
        return pad_spatial_axes(x, amounts, mode, as_numbers(value), data_format)
    if len(amounts) == 2 * rank and pad_from_left_axis:
        amounts = [each for axis in reversed(range(rank)) for each in amounts[2 * axis :][:2]]
    return run(plain.pad, x, amounts, "constant", as_numbers(value))


def block_diag(inputs: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The blocks along the diagonal of a matrix of zeros."""
    if not isinstance(inputs, list | tuple):
        raise Error(f"block_diag: 'inputs' must be a list, but has type {type(inputs).__name__}")
    return run(plain.block_diag, *inputs)


def tril(
    x: Tensor, diagonal: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Zeroes the elements above a diagonal."""
    return run(plain.tril, x, as_numbers(diagonal), out=out)


def triu(
    x: Tensor, diagonal: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Zeroes the elements below a diagonal."""
    return run(plain.triu, x, as_numbers(diagonal), out=out)


def layer_norm(
    x: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> Tensor:
    """Centres and rescales over the last axes. `weight` and `bias` may be flat."""
    return run(plain.layer_norm, x, normalized_shape, weight, bias, epsilon)


def hsigmoid_loss(
    input: Tensor,
    label: Tensor,
    num_classes: int,
    weight: Tensor,
    bias: Tensor | None = None,
    path_table: Tensor | None = None,
    path_code: Tensor | None = None,
    is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The loss `[N, 1]` of a hierarchical softmax."""
    tree = path_table, path_code
    return run(plain.hsigmoid_loss, input, label, num_classes, weight, bias, *tree, is_sparse)


def matrix_rank(
    x: Tensor,
    tol: float | Tensor | None = None,
    hermitian: bool = False,
    atol: float | Tensor | None = None,
    rtol: float | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Counts each matrix's singular values above `max(atol, rtol * largest)`, or above `tol`."""
    with paddle.no_grad():
        return run(plain.matrix_rank, x, tol, hermitian, atol=atol, rtol=rtol)

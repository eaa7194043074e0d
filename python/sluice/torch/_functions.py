"""The package's functions, with autograd."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import _functions as plain
from .. import _sequence_functions as plain_sequences
from .. import _table_functions as plain_tables
from .._native import Error
from ._autocast import with_autocast
from ._autograd import with_autograd


def _dense_to_jagged(
    dense: Tensor, x_offsets: Sequence[Tensor], total_L: int | None = None
) -> tuple[Tensor, Sequence[Tensor]]:
    if total_L is None and torch.compiler.is_exporting():
        raise Error("dense_to_jagged: a model that is exported must give 'total_L'")
    total = plain_sequences.count_jagged_rows(x_offsets, total_L)
    return OPS["dense_to_jagged_forward"](dense, x_offsets, total), x_offsets


_WITHOUT_OP: dict[str, Callable[..., Any]] = {
    "dense_to_jagged": functools.wraps(plain_sequences.dense_to_jagged)(_dense_to_jagged),
    "is_same_shape": plain.is_same_shape,
}
OPS = {
    name: with_autocast(with_autograd(getattr(module, name)))
    for module in (plain, plain_sequences, plain_tables)
    for name in module.__all__
    if name not in (*_WITHOUT_OP, "update_tables")
}
"""The functions that are also `torch.ops.sluice.*`."""
FUNCTIONS = OPS | _WITHOUT_OP

if TYPE_CHECKING:
    from .._functions import *  # noqa: F403
    from .._sequence_functions import *  # noqa: F403
    from .._table_functions import *  # noqa: F403
else:
    __all__ = list(FUNCTIONS)
    globals().update(FUNCTIONS)

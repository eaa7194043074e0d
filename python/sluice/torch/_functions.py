"""The package's functions, with autograd."""

from typing import TYPE_CHECKING

from .. import _functions as plain
from .. import _table_functions as plain_tables
from ._autocast import with_autocast
from ._autograd import with_autograd

FUNCTIONS = {
    name: with_autocast(with_autograd(getattr(module, name)))
    for module in (plain, plain_tables)
    for name in module.__all__
    if name not in ("is_same_shape", "update_tables")
} | {"is_same_shape": plain.is_same_shape}

if TYPE_CHECKING:
    from .._functions import *  # noqa: F403
    from .._table_functions import *  # noqa: F403
else:
    __all__ = list(FUNCTIONS)
    globals().update(FUNCTIONS)

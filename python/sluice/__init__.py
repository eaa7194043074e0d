"""A compiler for rankers and text encoders, and fused kernels for their ops.

The functions take any DLPack tensors, and give the same kind back. `sluice.torch` and
`sluice.paddle` add gradients and layers, `sluice.torchrec` swaps them into TorchRec's models, and
`sluice.onnx` runs and converts models.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _functions, _sequence_functions, _table_functions
from ._building import compile, load
from ._functions import *  # noqa: F403
from ._library import Argument, Function, Library
from ._models import Model
from ._native import Error
from ._native import __version__ as __version__
from ._runtime import get_num_threads, set_num_threads, synchronize, take_bad_id_count
from ._sequence_functions import *  # noqa: F403
from ._table_functions import *  # noqa: F403

__all__ = [
    "Argument",
    "Error",
    "Function",
    "Library",
    "Model",
    "compile",
    "get_num_threads",
    "load",
    "set_num_threads",
    "synchronize",
    "take_bad_id_count",
]
__all__ += _functions.__all__ + _sequence_functions.__all__ + _table_functions.__all__

if TYPE_CHECKING:
    from . import onnx as onnx
    from . import paddle as paddle
    from . import torch as torch
    from . import torchrec as torchrec
else:

    def __getattr__(name: str) -> object:
        if name in ("onnx", "paddle", "torch", "torchrec"):
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

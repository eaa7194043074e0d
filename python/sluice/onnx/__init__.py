"""Sluice for ONNX: an `onnx.backend`, and a converter to `.mlir` and `.safetensors`."""

from .._compiler import describe
from ._backend import Backend, PreparedModel
from ._convert import convert

SUPPORTED_OPS = frozenset(describe(b"", "none.onnx")["ops"])

is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device

__all__ = [
    "SUPPORTED_OPS",
    "Backend",
    "PreparedModel",
    "convert",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

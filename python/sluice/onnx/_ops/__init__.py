"""The translation of each op, in every opset that has it."""

from .._node import TRANSLATIONS
from . import elementwise, moves, norms

__all__ = ["SUPPORTED_OPS", "elementwise", "moves", "norms"]

SUPPORTED_OPS = frozenset({*TRANSLATIONS, "Constant", "Shape", "Size"})

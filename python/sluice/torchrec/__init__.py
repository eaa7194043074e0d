"""Sluice's kernels in TorchRec's models."""

from ._swap import swap

__all__ = ["swap"]

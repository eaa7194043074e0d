"""Small PyTorch modules, and what torch-mlir makes of them."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_mlir import fx


class Function(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)


class Case(NamedTuple):
    make: Callable[[], nn.Module]
    inputs: Callable[[], tuple[Tensor, ...]]
    # The op of Sluice's that it means, as the prepared graph shows it.
    op: str
    # False if torch-mlir cannot export it with an open batch.
    has_open_batch: bool = True


def floats(*shape: int) -> Callable[[], tuple[Tensor, ...]]:
    return lambda: (torch.randn(shape),)


def bags() -> tuple[Tensor, ...]:
    return torch.randint(5000, (4096,)), torch.arange(256) * 16


def of(function: Callable[..., Tensor]) -> Callable[[], nn.Module]:
    return lambda: Function(function)


def causal_softmax(x: Tensor) -> Tensor:
    is_hidden = torch.ones(x.shape[-2:], dtype=torch.bool).triu(1)
    return x.masked_fill(is_hidden, -torch.inf).softmax(-1)


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 64))


ROWS, IMAGES, SQUARES = floats(512, 768), floats(4, 32, 56, 56), floats(8, 256, 256)
CASES = {
    "embedding": Case(
        lambda: nn.Embedding(5000, 128), lambda: (torch.randint(5000, (32, 64)),), "embedding"
    ),
    "bag": Case(lambda: nn.EmbeddingBag(5000, 64, mode="sum"), bags, "embedding_bag", False),
    "constant-pad": Case(of(lambda x: F.pad(x, (1, 2, 3, 0), value=1.5)), IMAGES, "pad constant"),
    "reflect-pad": Case(lambda: nn.ReflectionPad2d(3), IMAGES, "pad reflect"),
    "replicate-pad": Case(lambda: nn.ReplicationPad2d((1, 2, 3, 4)), IMAGES, "pad replicate"),
    "circular-pad": Case(lambda: nn.CircularPad2d(2), IMAGES, "pad circular"),
    "tril": Case(of(lambda x: x.tril(2)), SQUARES, "tril"),
    "triu": Case(of(lambda x: x.triu(-1)), SQUARES, "triu"),
    "layer-norm": Case(lambda: nn.LayerNorm(768), ROWS, "layer_norm"),
    "layer-norm-2d": Case(lambda: nn.LayerNorm((56, 56)), IMAGES, "layer_norm"),
    "rms-norm": Case(lambda: nn.RMSNorm(768, eps=1e-6), ROWS, "rms_norm"),
    "group-norm": Case(lambda: nn.GroupNorm(8, 32), IMAGES, "group_norm", False),
    "vector-norm": Case(of(lambda x: torch.linalg.vector_norm(x, dim=-1)), ROWS, "vector_norm"),
    "softmax": Case(lambda: nn.Softmax(-1), ROWS, "softmax"),
    "softmax-middle": Case(lambda: nn.Softmax(1), IMAGES, "softmax"),
    "causal-softmax": Case(of(causal_softmax), SQUARES, "causal_softmax"),
    "linear": Case(lambda: nn.Linear(768, 256), ROWS, "product"),
    "mlp": Case(mlp, floats(8, 16, 256), "product"),
}


def build(case: Case) -> tuple[nn.Module, tuple[Tensor, ...]]:
    """With parameters that are neither 0 nor 1."""
    torch.manual_seed(0)
    module = case.make().eval().requires_grad_(False)
    for parameter in module.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    return module, case.inputs()


def to_linalg(module: nn.Module, inputs: tuple[Tensor, ...], has_open_batch: bool = False) -> str:
    shapes = torch.export.ShapesCollection()
    for each in inputs if has_open_batch else ():
        shapes[each] = {0: torch.export.Dim.DYNAMIC}
    program = torch.export.export(module, inputs, dynamic_shapes=shapes if len(shapes) else None)
    return str(fx.export_and_import(program, output_type="linalg-on-tensors"))

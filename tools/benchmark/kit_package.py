"""Checks of the Python package on a device's own tensors.

They also run on the CPU, where the kit's build finds out which kernels they need.
"""

import contextlib
import importlib.util
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.testing import assert_close

import sluice
import sluice.torch as st


class Skipped(Exception):
    pass


def lookup_inputs(device: str) -> tuple[Tensor, Tensor]:
    return torch.arange(12, device=device) % 7, torch.randn(7, 40, device=device)


def encode(package: Any, ids: Tensor, table: Tensor) -> Tensor:
    return package.layer_norm(package.embedding(ids, table), (40,))


def with_gradient(job: Callable[[Tensor, Tensor], Tensor], ids: Tensor, table: Tensor) -> Any:
    leaf = table.clone().requires_grad_()
    y = job(ids, leaf)
    grad = torch.arange(y.numel(), device=y.device).view_as(y).cos()
    return y.clone(), torch.autograd.grad(y, leaf, grad)[0].clone()


def expect_bad_id(call: Callable[[], object]) -> None:
    try:
        call()
        sluice.synchronize()
    except sluice.Error as error:
        assert "has 7 rows" in str(error), error
    else:
        raise AssertionError("a bad id went unnoticed")


def captured(job: Callable[[], Tensor], device: str) -> Callable[[], Tensor]:
    """On a GPU, each call replays a CUDA graph, on another stream than that of the capture."""
    if device == "cpu":
        return job
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = job()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


def streams(device: str) -> None:
    """A call must wait for what its stream is still doing."""
    x = torch.zeros(64, 256, device=device)
    sluice.tril(x)
    with contextlib.ExitStack() as scope:
        if x.is_cuda:
            torch.cuda.synchronize()
            scope.enter_context(torch.cuda.stream(torch.cuda.Stream()))
            torch.cuda._sleep(10**8)
        assert torch.equal(sluice.tril(x.fill_(1)), x.tril())


def autograd(device: str) -> None:
    inputs = lookup_inputs(device)
    found, wanted = (with_gradient(partial(encode, each), *inputs) for each in (st, F))
    assert_close(found, wanted, atol=1e-4, rtol=1e-4)


def bad_ids(device: str) -> None:
    ids, table = lookup_inputs(device)
    expect_bad_id(lambda: sluice.embedding(ids + 2, table))
    assert_close(sluice.embedding(ids, table), table[ids])


def graph_replays(device: str) -> None:
    """The sum needs a workspace. A bad id in one replay must not harm the next."""
    ids, table = lookup_inputs(device)
    replay = captured(lambda: sluice.sum(encode(sluice, ids, table), 0), device)
    ids += 2
    expect_bad_id(replay)
    ids %= 7
    assert_close(replay(), encode(F, ids, table).sum(0), atol=1e-4, rtol=1e-4)


def training(device: str) -> None:
    ids, table = lookup_inputs(device)
    offsets = torch.arange(0, 13, 3, device=device)
    config = st.TableConfig(name="items", num_embeddings=7, embedding_dim=40)
    tables = st.EmbeddingBagCollection([config], "sgd", 0.5, device=device)
    (weight,) = tables.state_dict().values()
    weight.copy_(table)
    plain = table.clone().requires_grad_()
    tables(ids, offsets).square().sum().backward()
    F.embedding_bag(ids, plain, offsets[:-1], mode="sum").square().sum().backward()
    assert_close(weight, plain.detach().add(plain.grad, alpha=-0.5))


def check_compiled(device: str, package: Any, **settings: Any) -> None:
    torch.compiler.reset()
    fast = torch.compile(lambda ids, table: encode(package, ids, table), **settings)
    # A CUDA graph is recorded in the second call, and replayed from the third on.
    for _ in range(4):
        inputs = lookup_inputs(device)
        wanted = with_gradient(partial(encode, F), *inputs)
        assert_close(with_gradient(fast, *inputs), wanted, atol=1e-4, rtol=1e-4)


def own_backend(device: str) -> None:
    check_compiled(device, F, backend=st.backend, options={"strict": True})


def reduce_overhead(device: str) -> None:
    """Inductor captures Sluice's ops in its CUDA graphs."""
    settings = {"backend": "aot_eager"} if device == "cpu" else {"mode": "reduce-overhead"}
    check_compiled(device, st, **settings)


def other_framework(name: str, device: str) -> None:
    if device == "cpu" or not importlib.util.find_spec(name.partition(".")[0]):
        raise Skipped(f"it needs {name} and a GPU")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    package = importlib.import_module(name)
    x = package.arange(12, dtype="float32").reshape(3, 4)
    if x.__dlpack_device__()[0] != torch.zeros(1, device=device).__dlpack_device__()[0]:
        raise Skipped(f"{name} finds no GPU")
    y = sluice.tril(x)
    assert type(y) is type(x) and (y == package.tril(x)).all()


CHECKS: dict[str, Callable[[str], None]] = {
    "python-streams": streams,
    "python-autograd": autograd,
    "python-bad-ids": bad_ids,
    "python-graph": graph_replays,
    "python-training": training,
    "python-compile": own_backend,
    "python-reduce-overhead": reduce_overhead,
    "python-cupy": partial(other_framework, "cupy"),
    "python-jax": partial(other_framework, "jax.numpy"),
}

"""The frameworks' own tensors on a real GPU."""

import copy

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F
from torch.testing import assert_close

import kit_package
import sluice
import sluice.torch as st
from cases import CASE_NAMES, CASES, IDS, convert, real, reference, with_gradients
from feature_batches import CONFIGS, make_batch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")


def outcome(function, args, kwargs):
    args, kwargs, leaves = with_gradients(args, kwargs)
    y = function(*args, **kwargs)
    return y, torch.autograd.grad(y, leaves, real(*y.shape).to(y)) if y.requires_grad else None


@pytest.mark.parametrize(("name", "args", "kwargs"), CASES, ids=CASE_NAMES)
def test_results_and_gradients_agree_with_pytorch_on_the_cpu(name, args, kwargs):
    found = outcome(getattr(st, name), *convert(torch.Tensor.cuda, args, kwargs))
    assert found[0].is_cuda
    assert_close(found, outcome(reference(name), args, kwargs), check_device=False)


@pytest.mark.parametrize("name", kit_package.CHECKS)
def test_the_checks_of_the_kit(name):
    try:
        kit_package.CHECKS[name]("cuda")
    except kit_package.Skipped as reason:
        pytest.skip(str(reason))


@pytest.mark.parametrize("is_warm", [False, True])
def test_calls_replay_in_a_cuda_graph(is_warm):
    ids, table, graph = IDS.cuda(), real(7, 20 + is_warm).cuda(), torch.cuda.CUDAGraph()

    def job(package):
        return package.layer_norm(package.embedding(ids, table), table.shape[1:])

    if is_warm:
        job(sluice)
    with torch.cuda.graph(graph):
        y = job(sluice)
    ids.copy_(6 - IDS)
    graph.replay()
    assert_close(y, job(F))


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "rowwise_adagrad"])
def test_tables_train_as_on_the_cpu(optimizer):
    on_cpu = st.EmbeddingBagCollection(CONFIGS, optimizer, 0.5)
    on_gpu = copy.deepcopy(on_cpu).cuda()
    for step in range(3):
        ids, offsets = make_batch(6, step)
        (on_cpu(ids, offsets) - 1).square().sum().backward()
        (on_gpu(ids.cuda(), offsets.cuda()) - 1).square().sum().backward()
    assert_close(on_gpu.state_dict(), on_cpu.state_dict(), check_device=False)

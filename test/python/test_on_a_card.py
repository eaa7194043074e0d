"""The frameworks' own tensors on a real GPU."""

import copy

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F
from torch.testing import assert_close

import sluice
import sluice.torch as st
from cases import CASE_NAMES, CASES, IDS, TABLE, convert, real, reference, with_gradients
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


def test_a_call_runs_in_the_order_of_the_current_stream():
    x = torch.zeros(64, 256, device="cuda")
    sluice.tril(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        y = sluice.tril(x.fill_(1))
        assert torch.equal(y, x.tril())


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


def test_a_bad_id_is_an_error_and_the_card_goes_on():
    ids, table = IDS.cuda(), TABLE.cuda()
    sluice.embedding(ids + 2, table)
    with pytest.raises(sluice.Error, match=r"input\[4\] is 7, but 'weight' has 7 rows"):
        sluice.synchronize()
    assert_close(sluice.embedding(ids, table), table[ids])


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "rowwise_adagrad"])
def test_tables_train_as_on_the_cpu(optimizer):
    on_cpu = st.EmbeddingBagCollection(CONFIGS, optimizer, 0.5)
    on_gpu = copy.deepcopy(on_cpu).cuda()
    for step in range(3):
        ids, offsets = make_batch(6, step)
        (on_cpu(ids, offsets) - 1).square().sum().backward()
        (on_gpu(ids.cuda(), offsets.cuda()) - 1).square().sum().backward()
    assert_close(on_gpu.state_dict(), on_cpu.state_dict(), check_device=False)


def test_the_compile_backend():
    def job(ids, table):
        return F.layer_norm(F.embedding(ids, table) * 2, (5,)).tril()

    reports, args = [], (IDS.cuda(), TABLE.float().cuda())
    compiled = torch.compile(job, backend=st.backend, options={"report": reports.append})
    assert_close(outcome(compiled, args, {}), outcome(job, args, {}))
    assert reports[0].taken and not reports[0].left


def test_cupy():
    cupy = pytest.importorskip("cupy")
    x = cupy.arange(12.0).reshape(3, 4)
    y = sluice.tril(x)
    assert type(y) is cupy.ndarray and (y == cupy.tril(x)).all()


def test_jax(python):
    pytest.importorskip("jax_plugins")
    script = """
        import jax.numpy as jnp, sluice
        x = jnp.arange(12.0).reshape(3, 4)
        y = sluice.tril(x)
        print(y.device.platform, (y == jnp.tril(x)).all())
    """
    printed = python(script, JAX_PLATFORMS="cuda", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    assert printed.endswith("gpu True")

"""Calls under PyTorch's tracers and under autocast, and the kinds of their errors."""

import pytest

torch = pytest.importorskip("torch")

from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import sluice
import sluice.torch as st
from cases import real

X, OTHER = real(4, 4).float(), real(5, 4).float()[1:]
IDS = torch.tensor([[0, 1], [3, 3]])
TRACERS = {
    "jit": lambda function: torch.jit.trace(function, X, check_trace=False),
    "make_fx": lambda function: make_fx(function)(X),
    "pre-dispatch": lambda function: make_fx(function, pre_dispatch=True)(X),
}
every_tracer = pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")


@every_tracer
def test_a_plain_call_is_never_frozen_into_a_trace(trace):
    library, place = sluice.compile("examples/tril.mlir"), torch.empty(4, 4)
    array = X.numpy()
    for call in (
        lambda x: sluice.tril(x),
        lambda x: library(x),
        lambda x: sluice.tril(array, out=place) + x,
    ):
        with pytest.raises(sluice.Error, match=r"only the functions of sluice\.torch"):
            trace(call)
    assert_close(trace(lambda x: st.tril(x))(OTHER), OTHER.tril())


def test_a_plain_call_drops_no_tangent():
    with forward_ad.dual_level():
        assert_close(sluice.tril(X), X.tril())
        with pytest.raises(sluice.Error, match="no forward-mode gradients"):
            sluice.tril(forward_ad.make_dual(X, OTHER))


def test_modes_that_do_not_trace_let_a_plain_call_through():
    with FlopCounterMode(display=False), torch.device("cpu"):
        assert_close(sluice.tril(X), X.tril())


def compiled(function):
    return torch.compile(function, backend="aot_eager", fullgraph=True)


@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_activations_of_autocast_meet_f32_tables(wrap):
    torch.manual_seed(0)
    linear, loss = torch.nn.Linear(4, 4), st.HSigmoidLoss(4, 5)
    labels, offsets = torch.tensor([0, 2, 4, 1]), torch.tensor([0, 2, 4])

    def model(x):
        hidden = linear(x)
        return (
            loss(hidden, labels),
            st.embedding_bag(IDS, OTHER, mode="sum", per_sample_weights=hidden[:2, :2]),
            st.embedding_bag_collection(IDS.flatten(), [OTHER], offsets, "sum", hidden[0]),
            st.matrix_rank(hidden.detach()),
        )

    with torch.autocast("cpu", torch.bfloat16):
        found = wrap(model)(X)
    expected = model(X)
    assert_close(found, expected, atol=0.05, rtol=0.05)
    gradients = [
        torch.autograd.grad(sum(y.sum() for y in results[:3]), [linear.weight, loss.weight])
        for results in (found, expected)
    ]
    assert_close(*gradients, atol=0.1, rtol=0.05)


def test_errors_are_of_pytorchs_kinds():
    with pytest.raises(IndexError, match="is 7, but") as bad_id:
        st.embedding(torch.tensor([7]), X)
    with pytest.raises(RuntimeError) as bad_shape:
        st.layer_norm(X, (5,))
    assert isinstance(bad_id.value, sluice.Error) and not isinstance(bad_shape.value, IndexError)


@pytest.mark.parametrize(
    ("dtype", "fits", "does_not"),
    [
        (torch.uint8, 255, 300),
        (torch.uint8, 0.5, -1),
        (torch.int8, -128, 128.0),
        (torch.int64, 2**63 - 1, 2**63),
        (torch.int32, 0, float("nan")),
        (torch.float16, float("-inf"), 70000),
        (torch.bfloat16, 3.3e38, -3.4e38),
        (torch.float32, 1e-60, 1e39),
    ],
)
def test_a_fill_must_fit(dtype, fits, does_not):
    x = torch.ones(1, dtype=dtype)
    assert st.pad(x, (1, 0), value=fits)[0] == torch.tensor(fits, dtype=dtype)
    with pytest.raises(sluice.Error, match="does not fit in"):
        st.pad(x, (1, 0), value=does_not)


def test_the_bits_of_a_table_are_never_assumed():
    packed = st.quantize(X, 4)
    with pytest.raises(TypeError, match="bits"):
        st.dequantize(packed)
    with pytest.raises(sluice.Error):
        st.embedding_bag(IDS, packed)

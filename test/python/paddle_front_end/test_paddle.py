"""`sluice.paddle` against Paddle. Its libraries can hang ONNX's, so it has its own process."""

import weakref

import numpy as np
import pytest

paddle = pytest.importorskip("paddle")

import sluice.paddle as sp
from sluice import Error

F = paddle.nn.functional
IDS = paddle.to_tensor([[3, 1, 4], [1, 0, 0]])
PATHS = {
    "path_table": paddle.to_tensor([[0, 2, -1], [1, 3, 4]]),
    "path_code": paddle.to_tensor([[1, 0, 0], [0, 1, 1]]),
}


def real(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def outcome(function, args, kwargs):
    """Each NumPy array is a tensor that needs a gradient."""
    leaves = []

    def convert(value):
        if isinstance(value, list):
            return [convert(each) for each in value]
        if isinstance(value, np.ndarray):
            leaves.append(value := paddle.to_tensor(value, stop_gradient=False))
        return value

    y = function(*convert(list(args)), **kwargs)
    if y.is_floating_point():
        y.backward(paddle.to_tensor(real(*y.shape)))
    return [y.numpy(), *(each.grad.numpy() for each in leaves if y.is_floating_point())]


def pool(ids, weight, mode="mean", padding_idx=None):
    kept = (ids != (-1 if padding_idx is None else padding_idx)).astype(weight.dtype).unsqueeze(-1)
    sums = (F.embedding(ids, weight) * kept).sum(1)
    return sums if mode == "sum" else sums / kept.sum(1)


def layer(name, *args):
    return [getattr(package, name)(*args) for package in (sp, paddle.nn)]


def case(ours, theirs, *args, **kwargs):
    return pytest.param(
        ours, theirs, args, kwargs, id=getattr(ours, "__name__", type(ours).__name__)
    )


IMAGE = real(2, 3, 4, 5)
CASES = [
    case(sp.embedding_bag, pool, IDS, real(5, 4)),
    case(sp.embedding_bag, pool, IDS, real(5, 4), mode="sum", padding_idx=1),
    case(sp.pad, F.pad, real(2, 3), [1, 2, 3, 4]),
    case(sp.pad, F.pad, real(2, 3), [1, 2, 3, 4], value=2.0, pad_from_left_axis=False),
    case(sp.pad, F.pad, IMAGE, [1, 2], data_format="NHWC"),
    case(sp.pad, F.pad, IMAGE, [1, 2, 0, 3], value=1.5),
    case(sp.pad, F.pad, IMAGE, [1, 2, 0, 3], data_format="NHWC"),
    case(sp.pad, F.pad, IMAGE, paddle.to_tensor([1, 2, 0, 1], "int32"), "reflect"),
    case(sp.pad, F.pad, IMAGE[0], (1, 2), "replicate", data_format="NLC"),
    case(sp.pad, F.pad, IMAGE[None], [1, 2, 0, 1, 2, 0], mode="circular"),
    case(*layer("ZeroPad1D", [1, 2], "NLC"), IMAGE[0]),
    case(*layer("ZeroPad2D", 2), IMAGE),
    case(*layer("ZeroPad3D", [1, 0, 2, 1, 0, 3], "NDHWC"), IMAGE[None]),
    case(sp.block_diag, paddle.block_diag, [real(2, 3), real(4), real(1, 2)]),
    case(sp.tril, paddle.tril, IMAGE),
    case(sp.triu, paddle.triu, IMAGE, diagonal=-1),
    case(sp.layer_norm, F.layer_norm, IMAGE, 5),
    case(sp.layer_norm, F.layer_norm, IMAGE, [4, 5], real(20), real(20) + 1, epsilon=2**-10),
    case(sp.hsigmoid_loss, F.hsigmoid_loss, real(2, 4), IDS[:, :1], 6, real(5, 4), real(5, 1)),
    case(sp.hsigmoid_loss, F.hsigmoid_loss, real(2, 4), IDS[:, :1] * 1, 5, real(5, 4), **PATHS),
    case(sp.matrix_rank, paddle.linalg.matrix_rank, real(3, 5, 2) @ real(3, 2, 4)),
    case(sp.matrix_rank, paddle.linalg.matrix_rank, IMAGE, tol=1.5),
    case(sp.matrix_rank, paddle.linalg.matrix_rank, IMAGE, atol=0.1, rtol=0.4),
]


@pytest.mark.parametrize(("ours", "theirs", "args", "kwargs"), CASES)
def test_results_and_gradients_agree_with_paddle(ours, theirs, args, kwargs):
    found, expected = (outcome(function, args, kwargs) for function in (ours, theirs))
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-6, atol=1e-9, strict=True)


@pytest.mark.parametrize(
    "optimizer",
    [paddle.optimizer.SGD, lambda **given: paddle.optimizer.Adam(**given, lazy_mode=True)],
    ids=["SGD", "Adam"],
)
def test_a_sparse_bag_trains_as_a_sparse_embedding_does(optimizer):
    original = paddle.nn.Embedding(9, 4, sparse=True)
    ours = sp.EmbeddingBag(9, 4, mode="sum", sparse=True)
    ours.set_state_dict(original.state_dict())
    for table, forward in ((original, lambda ids: original(ids).sum(1)), (ours, ours)):
        steps = optimizer(learning_rate=0.1, parameters=table.parameters())
        for shift in range(3):
            steps.clear_grad()
            forward(IDS + shift).sin().sum().backward()
            assert table.weight.grad.is_selected_rows()
            steps.step()
    np.testing.assert_allclose(ours.weight.numpy(), original.weight.numpy(), atol=1e-6)


def test_the_padding_row_is_zero_and_has_no_gradient():
    bag = sp.EmbeddingBag(5, 4, padding_idx=-5, sparse=True)
    bag(IDS).sum().backward()
    assert not bag.weight[0].any() and bag.weight.grad.rows() == [1, 3, 4]


def test_a_batch_of_nothing_but_padding_changes_nothing():
    bag = sp.EmbeddingBag(5, 4, padding_idx=0, sparse=True)
    before = bag.weight.numpy()
    bag(IDS * 0).sum().backward()
    with pytest.raises(Error, match="is sparse"):
        sp.tril(bag.weight.grad)
    paddle.optimizer.SGD(1.0, parameters=bag.parameters()).step()
    np.testing.assert_array_equal(bag.weight.numpy(), before)


def test_a_gradient_that_would_be_wrong_is_refused():
    x = paddle.to_tensor(IMAGE, stop_gradient=False)
    with pytest.raises(Exception, match="no second derivatives"):
        paddle.grad((sp.tril(x) ** 3).sum(), x, create_graph=True)
    hidden = x * 1
    masked, normed = sp.tril(hidden), sp.layer_norm(hidden, 5)
    hidden.add_(x)
    assert paddle.grad(masked.sum(), x, retain_graph=True)[0].sum() == 60
    with pytest.raises(Exception, match="changed in place"):
        normed.sum().backward()


def test_is_same_shape_takes_dense_and_sparse_tensors():
    x = paddle.ones([2, 3])
    kinds = [x, x.to_sparse_coo(2), x.to_sparse_csr()]
    assert all(sp.is_same_shape(one, other) for one in kinds for other in kinds)
    assert not any(sp.is_same_shape(one, x.T) for one in kinds)


def test_bad_input_is_an_error():
    x = paddle.to_tensor(IMAGE, stop_gradient=False)
    with pytest.raises(Error, match="is 4, but 'weight' has 4 rows"):
        sp.embedding_bag(IDS, x[0, 0])
    with pytest.raises(Error, match="must be NCHW or NHWC"):
        sp.pad(x, [1, 1, 1, 1], data_format="NCL")
    with pytest.raises(Error, match="2 amounts for the spatial axes do not suit"):
        sp.ZeroPad1D(1)(x)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_retained_graph_serves_any_number_of_passes(sparse):
    table = paddle.to_tensor(real(5, 4), stop_gradient=False)
    loss = sp.layer_norm(sp.embedding_bag(IDS, table, sparse=sparse), 4)[:, 0].sum()
    (expected,) = paddle.grad(F.layer_norm(pool(IDS, table), 4)[:, 0].sum(), table)
    before = table.numpy()
    for _ in range(2):
        loss.backward(retain_graph=True)
    if not sparse:
        np.testing.assert_allclose(paddle.grad(loss, table, retain_graph=True)[0], expected)
    loss.backward()
    paddle.optimizer.SGD(1.0, parameters=[table]).step()
    np.testing.assert_allclose(before - table.numpy(), 3 * expected.numpy(), atol=1e-9)
    with pytest.raises(Exception, match="retain_graph"):
        loss.backward()


def test_a_result_takes_hooks_and_writes_as_any_tensor_does():
    x = paddle.to_tensor(real(3, 3), stop_gradient=False)
    y = sp.tril(x)
    y.register_hook(lambda grad: 2 * grad)
    assert paddle.grad((3 * y).sum(), y)[0].shape == [3, 3]
    y.scale_(5.0).sum().backward()
    np.testing.assert_array_equal(x.grad, np.tril(np.full((3, 3), 10.0)))


def test_a_backward_pass_frees_the_tensors_that_it_kept():
    hidden = paddle.to_tensor(real(3, 3), stop_gradient=False) * 2
    kept, loss = weakref.ref(hidden), sp.layer_norm(hidden, 3).sum()
    del hidden
    assert kept() is not None
    loss.backward()
    assert kept() is None


@pytest.mark.parametrize("shape", [(0, 3), (3, 1), (2, 1, 3)])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_gradients_of_any_type_and_layout(shape, dtype):
    x = paddle.to_tensor(real(*shape).astype(dtype), stop_gradient=False)
    y = sp.triu(x.transpose([*range(len(shape) - 2), -1, -2]))
    y.backward(paddle.ones_like(y))
    np.testing.assert_array_equal(x.grad.numpy(), np.tril(np.ones(shape, dtype)), strict=True)


def test_an_empty_result_gives_gradients_of_zero():
    x = paddle.to_tensor(real(2, 3), stop_gradient=False)
    y = sp.pad(x, [0, 0, 0, -3])
    y.backward(paddle.ones_like(y))
    np.testing.assert_array_equal(x.grad, np.zeros((2, 3)), strict=True)

"""`sluice.torch`: autograd, custom ops and modules."""

import copy

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import sluice.torch as st
from cases import (
    CASE_NAMES,
    CASES,
    IDS,
    IMAGE,
    OFFSETS,
    TABLE,
    X,
    convert,
    hsigmoid_loss,
    real,
    reference,
    with_gradients,
)
from sluice import Error

every_case = pytest.mark.parametrize(("name", "args", "kwargs"), CASES, ids=CASE_NAMES)
# PyTorch's compiler takes seconds for each, so the quick tests keep to one case of each op.
FIRST_CASES = {
    name: label for label, (name, _, _) in reversed(list(zip(CASE_NAMES, CASES, strict=True)))
}
every_case_in_full = pytest.mark.parametrize(
    ("name", "args", "kwargs"),
    [
        pytest.param(
            *case, id=label, marks=[] if label in FIRST_CASES.values() else pytest.mark.full
        )
        for label, case in zip(CASE_NAMES, CASES, strict=True)
    ],
)


def outcome(function, args, kwargs):
    args, kwargs, leaves = with_gradients(args, kwargs)
    y = function(*args, **kwargs)
    return y, torch.autograd.grad(y, leaves, real(*y.shape)) if y.requires_grad else None


@every_case
def test_gradients_agree_with_pytorch(name, args, kwargs):
    assert_close(outcome(getattr(st, name), args, kwargs), outcome(reference(name), args, kwargs))


@every_case_in_full
def test_opcheck(name, args, kwargs):
    args, kwargs, _ = with_gradients(args, kwargs)
    op = getattr(torch.ops.sluice, name).default
    results = torch.library.opcheck(op, (args,) if name == "block_diag" else tuple(args), kwargs)
    assert set(results.values()) == {"SUCCESS"}


@every_case_in_full
@pytest.mark.parametrize("backend", ["aot_eager", st.backend], ids=["aot", "sluice"])
def test_the_functions_compile_whole(name, args, kwargs, backend):
    torch.compiler.reset()
    function = getattr(st, name)
    compiled = torch.compile(lambda *a, **k: function(*a, **k), backend=backend, fullgraph=True)
    assert_close(outcome(compiled, args, kwargs), outcome(function, args, kwargs))


def test_tracers_see_the_custom_op():
    module = st.LayerNorm(9).double()
    exported = torch.export.export(module, (X,))
    assert "sluice.layer_norm" in exported.graph_module.code
    with torch.no_grad():
        traced = torch.fx.experimental.proxy_tensor.make_fx(lambda x: st.tril(x, 1))(X)
    assert_close(traced(X + 1), (X + 1).tril(1))
    assert "sluice.layer_norm" in torch.fx.symbolic_trace(module).code
    assert_close(torch.vmap(st.tril)(X), X.tril())
    assert st.zero_pad2d(X.to("meta"), 2).shape == (3, 8, 13)


# PyTorch 2.13 crashes in the backward pass of such an input unless it needs a gradient.
CHANNELS_LAST = IMAGE.to(memory_format=torch.channels_last).requires_grad_()
MODULES = [
    ("Embedding", (7, 5), {"padding_idx": 1}, (IDS,)),
    ("Embedding", (7, 5), {"max_norm": 1.0}, (IDS,)),
    ("EmbeddingBag", (7, 5), {}, (IDS.view(2, 3),)),
    ("EmbeddingBag", (7, 5), {"mode": "sum", "max_norm": 2.0}, (IDS, OFFSETS, real(6))),
    ("LayerNorm", ((4, 9),), {"eps": 0.1}, (X,)),
    ("LayerNorm", (9,), {"bias": False}, (X,)),
    ("RMSNorm", (9,), {}, (X,)),
    ("GroupNorm", (2, 6), {}, (IMAGE,)),
    ("GroupNorm", (3, 6), {}, (CHANNELS_LAST,)),
    ("ZeroPad1d", ((1, -2),), {}, (X,)),
    ("ZeroPad2d", (2,), {}, (IMAGE,)),
    ("ZeroPad3d", ((1, 0, 2, 0, 0, 3),), {}, (IMAGE,)),
]


@pytest.mark.parametrize(("name", "args", "kwargs", "inputs"), MODULES, ids=[m[0] for m in MODULES])
def test_modules_stand_in_for_the_originals(name, args, kwargs, inputs):
    original, ours = (getattr(package, name)(*args, **kwargs).double() for package in (nn, st))
    for parameter in original.parameters():
        nn.init.normal_(parameter)
    ours.load_state_dict(original.state_dict())
    found = []
    for module in (ours, original):
        y = module(*inputs)
        if y.requires_grad:
            y.backward(real(*y.shape))
        found.append((y, y.stride(), module.state_dict(), [p.grad for p in module.parameters()]))
    assert_close(*found)


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.SparseAdam])
@pytest.mark.parametrize("name", ["Embedding", "EmbeddingBag"])
@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_sparse_gradients_train_as_pytorchs_do(name, optimizer, backend):
    torch.compiler.reset()
    original, ours = (getattr(p, name)(7, 5, padding_idx=0, sparse=True).double() for p in (nn, st))
    ours.load_state_dict(original.state_dict())
    for module in (original, torch.compile(ours, backend=backend) if backend else ours):
        steps = optimizer(list(module.parameters()), lr=0.1)
        for shift in range(3):
            steps.zero_grad()
            (module((IDS.view(2, 3) + shift) % 7).sin().sum() + module(IDS[None]).sum()).backward()
            steps.step()
    assert ours.weight.grad.is_sparse
    assert_close(ours.weight, original.weight)


def test_rms_norm_takes_a_weight_of_another_type():
    assert_close(*(package.RMSNorm(9).bfloat16()(X.float()) for package in (st, nn)))


def test_the_hierarchical_softmax_module():
    dense = st.HSigmoidLoss(5, 6, dtype=torch.float64)
    assert {k: v.shape for k, v in dense.state_dict().items()} == {"weight": (5, 5), "bias": (5, 1)}
    sparse, x = copy.deepcopy(dense), real(6, 5)
    sparse.is_sparse = True
    assert_close(dense(x, IDS), hsigmoid_loss(x, IDS, 6, dense.weight, dense.bias))
    for module in (dense, sparse):
        module(x, IDS).sum().backward()
    assert_close(sparse.weight.grad.coalesce().to_dense(), dense.weight.grad)


def test_only_a_tensor_whose_values_matter_must_stay_unchanged():
    table = TABLE.clone().requires_grad_() * 1
    linear, pooled = st.embedding(IDS, table), st.embedding_bag(IDS[None], table, mode="max")
    table.add_(1)
    linear.sum().backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        pooled.sum().backward()


def test_bad_input_is_an_error_with_gradients_too():
    table = TABLE.clone().requires_grad_()
    with pytest.raises(Error, match=r"input\[2\] is 7, but 'weight' has 7 rows"):
        st.embedding(IDS + 3, table)
    with pytest.raises(Error, match="'out' cannot be given"):
        st.tril(table, out=torch.empty_like(TABLE))
    (grad,) = torch.autograd.grad(st.rms_norm(table, 5).sum(), table, create_graph=True)
    with pytest.raises(Error, match="no second derivatives"):
        (grad + table).sum().backward()
    with pytest.raises(Error, match="no forward-mode"):
        torch.func.jvp(st.tril, (TABLE,), (TABLE,))


@every_case
def test_fakes_have_the_compilers_shapes(name, args, kwargs):
    def layout(results):
        return [(each.shape, each.dtype) for each in tree_leaves(results)]

    on_meta = convert(lambda x: x.to("meta"), args, kwargs)
    function = getattr(st, name)
    assert layout(function(*on_meta[0], **on_meta[1])) == layout(function(*args, **kwargs))


def test_results_have_pytorchs_own_memory():
    assert_close(st.tril(X).resize_(2, *X.shape)[0], X.tril())


def test_a_pending_sign_and_zeros_without_memory():
    assert_close(st.tril(torch._neg_view(X)), -X.tril())
    x = X.clone().requires_grad_()
    (st.layer_norm(x, 9).sgn() * x).sum().backward()
    assert_close(x.grad, nn.functional.layer_norm(X, (9,)).sgn())


def test_a_maximum_under_max_norm_may_be_taken_twice():
    def gradient(kind):
        bag = kind.from_pretrained(TABLE.clone(), freeze=False, max_norm=1.0, mode="max")
        (bag(IDS[None, :3]) * bag(IDS[None, 2:])).sum().backward()
        return bag.weight.grad

    assert_close(gradient(st.EmbeddingBag), gradient(nn.EmbeddingBag))


def test_the_gradient_of_a_product_beside_nan_and_infinity():
    x = torch.tensor([[torch.nan, 1, 2], [3, torch.inf, 2], [0, 0, 2]], requires_grad=True)
    expected = torch.tensor([[2, torch.nan, torch.nan], [torch.inf, 6, torch.inf], [0, 0, 0]])
    assert_close(torch.autograd.grad(st.prod(x, 1).sum(), x)[0], expected, equal_nan=True)


def test_a_type_by_its_name_compiles():
    compiled = torch.compile(lambda x: st.sum(x, 0, dtype="float32"), backend="aot_eager")
    assert_close(compiled(X), X.sum(0, dtype=torch.float32))

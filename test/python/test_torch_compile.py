"""The `torch.compile` backend, against eager mode."""

import copy
import subprocess
from functools import partial

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import sluice
import sluice.torch as st
from cases import IDS, OFFSETS, real
from sluice import Error
from sluice._commands import TOOLS
from sluice.torch._lowerings import LOWERINGS
from sluice.torch._translation import Translation, symbol_of


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def outcome(function, inputs):
    """The results, their strides, the inputs afterwards, and the gradients."""
    leaves = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
    given = [x.clone() for x in leaves]
    results = function(*given)
    results = list(results) if isinstance(results, tuple) else [results]
    if losses := [(y * real(*y.shape).to(y.dtype)).sum() for y in results if y.requires_grad]:
        sum(losses).backward()
    strides = [[s for s, n in zip(y.stride(), y.shape, strict=True) if n > 1] for y in results]
    grads = [x.grad if x.grad is None else x.grad.to_dense() for x in leaves]
    return results, strides, given, grads


def check(function, *inputs, dynamic=False, **options):
    """Gives the ops of each region, and the reason for each op that was left."""
    reports = []
    options["report"] = reports.append
    compiled = torch.compile(function, backend=st.backend, dynamic=dynamic, options=options)
    assert_close(outcome(compiled, inputs), outcome(function, inputs))
    taken = [" ".join(region.ops) for report in reports for region in report.taken]
    return taken, dict(each for report in reports for each in report.left)


X, Y, W = real(3, 4, 8).float(), real(3, 4, 8, seed=1).float(), real(8).float()
TABLE = real(7, 8).float()

WHOLE = {
    "lookups": (lambda i, t, w: F.layer_norm(F.embedding(i, t) + t[0] * 2, (8,), w), IDS, TABLE, W),
    "positions": (lambda x, t: x + F.embedding(torch.arange(1, x.shape[1] + 1), t), X, TABLE),
    "bags": (
        lambda i, o, t: F.normalize(F.embedding_bag(i, t, o, mode="max") + 1),
        IDS,
        OFFSETS,
        TABLE,
    ),
    "sparse": (lambda i, t: F.embedding(i, t, sparse=True).tanh(), IDS, TABLE),
    "residual": (lambda x, y, w: (z := x + y, F.rms_norm(z, (8,), w)), X, Y, W),
    "rms by hand": (
        lambda x, w: w * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)),
        X,
        W,
    ),
    "groups": (lambda x: F.silu(F.group_norm(x, 2)) + F.instance_norm(x), X),
    "pad": (lambda x: F.pad(torch.triu(x, 1), (2, 1), "reflect") - F.pad(x, (0, 3), value=2), X),
    "blocks": (lambda t, w: torch.block_diag(t, w).abs(), TABLE, W),
    "masked softmax": (
        lambda x: (x / 3).masked_fill(torch.ones(4, 8, dtype=torch.bool).triu(1), -1e9).softmax(-1),
        X,
    ),
    "activations": (
        lambda x: F.gelu(x) + F.gelu(x, approximate="tanh") * (x * 200).sigmoid() - F.leaky_relu(x),
        X,
    ),
    "kinks": (lambda x: x.round().relu() + (x * 0).sigmoid() + x.clamp(min=0.5), X),
    "scalars": (lambda x, y: torch.add(1 - x, 2 / (y * y + 1), alpha=3).sum(-1) ** 3, X, Y),
    "choices": (lambda x, y: torch.where((x > y) & ~(y <= 0), x, 0.5) + x.where(y != 0, -y), X, Y),
    "promotion": (lambda i, x: (i / 2 + x[0, 0, :6].double(), i * 2 > 2.5), IDS, X),
    "sizes as numbers": (lambda x: torch.where((x > 0) < x.shape[0], x.shape[1], -1) * x, X),
    "logic on integers": (lambda i: (i - 1).logical_not_().logical_or_(i - 3), IDS),
    "a wide scalar": (
        lambda x, s: (x.half() / 1000 * s).float() * 2,
        X,
        torch.tensor(100_000),
    ),
    "only compared": (lambda x, y: (x > 0) * y + 1, X, Y),
    "unsigned": (lambda i: (i.to(torch.uint8) - 3) * 2 >= 128, IDS),
    "halves": (lambda x, y: (x.bfloat16() + y.bfloat16()).float() * y, X, Y),
    "reshapes": (
        lambda x: F.layer_norm((x + 1).view(-1, 2, 4).flatten(1), (8,)).unsqueeze(1) * 2,
        X,
    ),
    "joins": (
        lambda x, w: torch.cat([x.exp(), (w * 2).expand_as(x)], -1).transpose(0, 1).contiguous(),
        X,
        W,
    ),
    "functions": (lambda x, y: (x.abs().log() + x.sin()) * (y * y + 1) ** y.cos(), X, Y),
    "gaps": (lambda x, y: x[..., 1::2] * y[:, :, :4].mT + x[:, :, 0, None].exp(), X, Y),
    "any axes": (lambda x: x.softmax(0) * x.amin((0, 2), True) + (x > 0).sum(1, True), X),
    "another layout": (lambda x: (x.transpose(0, 2) * 2 + 1).permute(2, 1, 0).view(-1), X),
}


@pytest.mark.parametrize("name", WHOLE)
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_it_takes_these_whole(name, dynamic):
    function, *inputs = WHOLE[name]
    taken, left = check(function, *inputs, dynamic=dynamic, strict=name != "kinks")
    assert taken and set(left) <= {"round"}
    with torch.no_grad():
        compiled = torch.compile(function, backend=st.backend, dynamic=dynamic)
        assert_close(compiled(*inputs), function(*inputs))


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_masked_mean_pooling_is_one_kernel(dynamic):
    def pool(x, mask):
        return (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)

    reports, inputs = [], (X, (Y[..., 0] > 0).long())
    options = {"report": reports.append}
    compiled = torch.compile(pool, backend=st.backend, dynamic=dynamic, options=options)
    assert_close(compiled(*inputs), pool(*inputs))
    ((region,),) = (report.taken for report in reports)
    command = [TOOLS / "sluice", "compile", "-", "--emit=linalg"]
    kernels = subprocess.check_output(command, input=region.mlir, text=True).count("sluice.kernel")
    assert (kernels, reports[0].left) == (1, [])


def test_a_lone_transpose_is_taken_only_if_it_is_large():
    assert check(lambda x: x.T.contiguous(), real(512, 520).float())[0] == ["contiguous"]
    assert check(lambda x: x.T.contiguous(), TABLE)[0] == []


def test_it_fuses_around_what_it_leaves_and_says_why():
    def block(x, w):
        gate = F.linear(x, w)
        mixed = F.layer_norm(gate * F.linear(x, w.flip(0)), (7,))
        return F.linear(mixed, w.T).relu(), x.abs().log() * 2

    def gated(x, w, v):
        return F.silu(F.linear(x, w)) * F.linear(x, v)

    assert check(gated, X / 4, TABLE / 4, TABLE.flip(0) / 4)[0] == ["silu mul"]
    taken, left = check(block, X.double(), TABLE.double())
    assert taken == ["mul layer_norm"]
    assert left["linear"] == "PyTorch is faster at this product"
    assert left["relu"] == "there is nothing to fuse it with"
    assert left["log"] == "PyTorch is faster at log in f64"
    with pytest.raises(Error, match=r"left to PyTorch: flip \(Sluice has no such op\)"):
        check(block, X, TABLE, strict=True)
    with pytest.raises(Error, match="no option 'strikt'"):
        check(block, X, TABLE, strikt=True)


def written_after_it_is_read(x, y):
    z = F.layer_norm(x + y, (8,))
    x.mul_(2)
    return z + x


def a_view_sees_a_later_write(x):
    y = x * 2 + 1
    flat = y.view(-1)
    y.add_(1)
    return flat, y


def a_private_value_is_updated(x, y):
    z = x * 2
    z += y
    return F.relu(z, inplace=True)


def reshaped_in_place(x):
    y = x * 2 + 1
    z = y * 3 - 1
    y.unsqueeze_(0)
    return y + 1, z


def without_gradients_for_a_while(x, y):
    z = x * 2 + 1
    with torch.no_grad():
        fixed = z * y + 1
    return z * fixed + x.detach() * 2


def updated_by_a_remainder(x):
    y = x * 2 + 1
    x %= 2
    return y


def an_idle_dropout_is_its_input(x):
    y = F.layer_norm(x * 2, (8,))
    return y + F.relu(F.dropout(y, 0.5, training=False), inplace=True)


def statistics_are_updated(x):
    mean = torch.zeros(4).add_(1)
    y = (x - mean[:, None]).tanh()
    return y, F.batch_norm(x, mean, mean.clone(), training=True)


def detached_later(x):
    y = x * 2 + 1
    z = F.layer_norm(y + 1, (8,)) * 2
    y.detach_()
    return z


def at_random(x):
    torch.manual_seed(0)
    return F.layer_norm(F.dropout(x + 1, 0.5) + x, (8,))


@pytest.mark.parametrize(
    "function",
    [
        written_after_it_is_read,
        a_view_sees_a_later_write,
        a_private_value_is_updated,
        reshaped_in_place,
        without_gradients_for_a_while,
        updated_by_a_remainder,
        an_idle_dropout_is_its_input,
        statistics_are_updated,
        detached_later,
        at_random,
    ],
)
def test_effects_keep_their_order(function):
    taken, _ = check(function, *(X, Y)[: function.__code__.co_argcount])
    assert taken or function is reshaped_in_place


def test_each_result_has_a_backward_pass_of_its_own():
    def fork(x, w):
        shared = F.layer_norm(x * x, (8,))
        return shared, (shared + 1).tanh(), (shared - w).sqrt()

    found = []
    for function in (torch.compile(fork, backend=st.backend), fork):
        x, w = X.clone().requires_grad_(), W.clone().requires_grad_()
        shared, first, _ = function(x, w)
        shared.retain_grad()
        first.sum().backward()
        found.append((shared.grad, x.grad, w.grad))
    assert_close(*found)


def test_other_kinds_of_derivative_go_through_pytorchs_ops():
    def curve(x):
        y = x.flip(0)
        return (x * y * W.double()).tanh().sum(-1)

    def tangent(function, x):
        with torch.autograd.forward_ad.dual_level():
            y = function(torch.autograd.forward_ad.make_dual(x, x))
            return torch.autograd.forward_ad.unpack_dual(y).tangent

    functional, compiled = torch.autograd.functional, torch.compile(curve, backend=st.backend)
    for derive in (functional.hessian, partial(functional.jacobian, vectorize=True), tangent):
        assert_close(derive(compiled, real(8)), derive(curve, real(8)))


def test_max_norm_still_changes_the_table():
    tables = TABLE.clone(), TABLE.clone()
    lookup = lambda table: F.embedding(IDS, table, max_norm=1.0) * 2  # noqa: E731
    assert_close(torch.compile(lookup, backend=st.backend)(tables[0]), lookup(tables[1]))
    assert torch.equal(*tables) and not torch.equal(tables[0], TABLE)


def test_a_model_trains_alike_and_new_sizes_compile_once(compiles):
    layers = nn.Embedding(7, 24, sparse=True), nn.LayerNorm(24), nn.GELU(), nn.Linear(24, 3)
    eager = nn.Sequential(*layers)
    ours = copy.deepcopy(eager)
    for model in (eager, torch.compile(ours, backend=st.backend)):
        steps = torch.optim.SGD(model.parameters(), lr=0.1)
        for count in (6, 5, 4, 3):
            steps.zero_grad()
            model(IDS[:count]).square().mean().backward()
            steps.step()
    assert_close(ours.state_dict(), eager.state_dict())
    assert ours[0].weight.grad.is_sparse
    # Two regions forward and backward, with Dynamo's fixed sizes and then its open ones.
    assert len(compiles) == 8
    with pytest.raises(Error, match=r"input\[2\] is 7, but 'weight' has 7 rows"):
        model(IDS + 3)


def test_a_saved_region_compiles_with_the_command(tmp_path):
    function, *inputs = WHOLE["lookups"]
    torch.compile(function, backend=st.backend, options={"save": tmp_path / "regions"})(*inputs)
    (path,) = (tmp_path / "regions").iterdir()
    command = [TOOLS / "sluice", "compile", path, "--grad", "weight", "-o", tmp_path]
    subprocess.run(command, check=True)
    assert "region_backward" in sluice.load(tmp_path / f"lib{path.stem}.so")
    assert "1 x embedding, mul, add, layer_norm" in str(st.explain(function, *inputs))


def test_a_whole_training_step_compiles():
    def losses(wrap):
        torch.manual_seed(0)
        model = nn.Sequential(st.Embedding(7, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 2))
        tables = st.EmbeddingBagCollection([st.TableConfig("a", 7, 2)], "sgd", 0.5)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)

        def step(ids):
            optimizer.zero_grad()
            loss = model(ids).square().mean() + tables(ids, torch.tensor([0, 6])).sum()
            loss.backward()
            optimizer.step()
            return loss.detach()

        return [wrap(step)(IDS) for _ in range(3)]

    assert_close(losses(partial(torch.compile, backend=st.backend)), losses(lambda step: step))


def test_a_checkpoint_may_compute_again_with_another_graph():
    def gradient(function):
        x = real(2, 2).requires_grad_()
        inputs = x, torch.ones(20_000, 2, requires_grad=True)
        sum(checkpoint(function, each, use_reentrant=False).sum() for each in inputs).backward()
        return x.grad

    curve = lambda x: (x * 2).tanh() * 3  # noqa: E731
    assert_close(gradient(torch.compile(curve, backend=st.backend)), gradient(curve))


WRITES = {"in place": lambda x: x.detach().add_(1), "through data": lambda x: x.data.add_(1)}
READERS = {
    "a table": lambda x, t: (x[:6, 0] - F.embedding(IDS % 3, t)).pow(2),
    "a sum": lambda x, t: F.layer_norm(x + t[0], (8,)),
    "a view": lambda x, t: (t.view(-1)[:8] * 2 + x).tanh(),
    "its own result": lambda x, t: x.exp() * 2,
    "a maximum": lambda x, t: F.embedding_bag(IDS[None], t, mode="max") * 2,
    "sluice's lookup": lambda x, t: st.embedding(IDS, t) * 2,
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("name", READERS)
def test_an_input_may_change_wherever_eager_mode_allows(name, write):
    def gradients(function):
        leaves = [real(6, 1, 8).requires_grad_(), real(7, 8).requires_grad_()]
        y = function(*leaves)
        for each in leaves:
            WRITES[write](each)
        return torch.autograd.grad(y, leaves, real(*y.shape), allow_unused=True)

    compiled = torch.compile(READERS[name], backend=st.backend)
    assert_close(gradients(compiled), gradients(READERS[name]))


SPECIAL = torch.tensor([torch.nan, torch.inf, -torch.inf, 0, -1.5, 0.5, 2])
CURVES = {
    **{name: getattr(torch, name) for name in "abs cos erf exp log log1p neg reciprocal".split()},
    **{name: getattr(torch, name) for name in "relu rsqrt sigmoid sin sqrt square tanh".split()},
    **{name: getattr(F, name) for name in ("gelu", "leaky_relu", "silu")},
    "gelu by tanh": partial(F.gelu, approximate="tanh"),
    "clamp": partial(torch.clamp, min=-1.5, max=1),
    "maximum": lambda x: torch.maximum(x, x.new_zeros(7)),
    "minimum": lambda x: torch.minimum(x.new_full((7,), torch.nan), x),
    "cube": lambda x: x**3,
    "root": lambda x: x**0.5,
}


@pytest.mark.parametrize("name", CURVES)
def test_gradients_at_nan_and_at_kinks_are_eager_modes(name):
    def gradients(function):
        x = SPECIAL.clone().requires_grad_()
        y = function(x)
        # At an infinity the two may take other limits.
        grads = [torch.autograd.grad(y, x, torch.full((7,), g), True)[0] for g in (0.0, 1.0)]
        return [each[~SPECIAL.isinf()] for each in (y, *grads)]

    curve = CURVES[name]
    compiled = torch.compile(lambda x: curve(x), backend=st.backend, options={"strict": True})
    assert_close(gradients(compiled), gradients(curve), equal_nan=True)


def test_a_saved_input_is_not_what_a_later_result_is_computed_from():
    def gradient(function):
        w = W.clone().requires_grad_()
        y = function(X.clone().requires_grad_(), w)
        w.data.mul_(5)
        return torch.autograd.grad(y.sum(), w)

    curve = lambda x, w: (x * w).tanh()  # noqa: E731
    assert_close(gradient(torch.compile(curve, backend=st.backend)), gradient(curve))


def test_forward_mode_within_a_compiled_function():
    def tangent(x):
        with torch.autograd.forward_ad.dual_level():
            dual = torch.autograd.forward_ad.make_dual(x, x + 1)
            return torch.autograd.forward_ad.unpack_dual((dual * 2).tanh()).tangent

    assert_close(torch.compile(tangent, backend=st.backend)(X), tangent(X))


def test_a_library_may_be_called_within_a_compiled_function():
    library = sluice.compile("examples/tril.mlir")
    square = X[0, :, :4].contiguous()
    assert_close(
        torch.compile(lambda x: library(x * 2) + 1, backend="eager")(square),
        (2 * square).tril() + 1,
    )


def test_the_table_of_ops_also_serves_an_exported_graph():
    model = nn.Sequential(nn.EmbeddingBag(7, 8), nn.LayerNorm(8), nn.GELU(), nn.Softmax(-1))
    ids, batch = IDS.view(3, 2), [{0: torch.export.Dim.DYNAMIC}]
    exported = torch.export.export(model, (ids,), dynamic_shapes=batch)
    table = torch.export.default_decompositions().materialize()
    exported = exported.run_decompositions(
        {op: parts for op, parts in table.items() if op not in LOWERINGS and op._can_decompose()}
    )
    placeholders = exported.graph.find_nodes(op="placeholder")
    given = dict(zip(placeholders, [*exported.state_dict.values(), ids[:2]], strict=True))
    given[symbol_of(placeholders[-1].meta["val"].shape[0])] = 2
    translation = Translation([x for x in exported.graph.nodes if x.target in LOWERINGS], given)
    translation.graph.add_result("y", translation.value_of(exported.graph.output_node().args[0][0]))
    with torch.no_grad():
        (kernel,) = translation.graph.compile("cpu").values()
        assert_close(kernel.run(tuple(given[each] for each in translation.inputs)), model(ids[:2]))


def test_products_are_taken_where_they_are_quick():
    def attend(x, weight):
        hidden = (x @ weight.t()).relu()
        return F.linear(F.scaled_dot_product_attention(hidden, hidden, x), weight, weight[0])

    weight, reports = real(8, 8).float(), []
    compiled = torch.compile(attend, backend=st.backend, options={"report": reports.append})
    # Sizes at which PyTorch is faster run in its ops, and a weight is never stale.
    for rows in (5, 2, 300, 9):
        x = real(3, rows, 8).float()
        torch._dynamo.mark_dynamic(x, 1)
        weight.data *= 0.9
        assert_close(compiled(x, weight), attend(x, weight), rtol=0, atol=1e-4 * (rows >= 4))
    assert [region.ops for report in reports for region in report.taken] == [
        ("matmul", "relu", "scaled_dot_product_attention", "linear")
    ]
    for x in (X[:1, :2], X.clone().requires_grad_(), X.double()):
        assert not st.explain(F.linear, x, weight.to(x.dtype)).taken

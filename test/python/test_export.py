"""`sluice.torch.export` on modules as people write them, against the modules themselves."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import sluice
import sluice.torch as st
from example_models import FAMILIES, Encoder, Of, Ranker, sentences
from sluice import Error
from sluice._commands import TOOLS

pytestmark = pytest.mark.filterwarnings("ignore")


def assert_agree(model, module, *args, **kwargs):
    with torch.no_grad():
        assert_close(model(*args, **kwargs), module(*args, **kwargs), rtol=1e-4, atol=1e-5)


def groups_of(model, folder):
    (graph := folder / "model.mlir").write_bytes(model._recipe.source("model"))
    command = [TOOLS / "sluice", "compile", graph, "--explain"]
    return subprocess.check_output(command, text=True).partition("model.open")[0]


def ids(*shape):
    return torch.randint(20, shape)


def trained_batch_norm(width):
    norm = nn.BatchNorm1d(width)
    norm(torch.randn(8, width) * 2 + 1)
    return norm


def two_towers(users, items, first, second, user, item):
    return F.cosine_similarity(first(users(user)), second(items(item).flatten(1)))


def factorisation_machine(first, second, fields):
    vectors = second(fields + torch.tensor([0, 20, 40]))
    pairs = (vectors.sum(1) ** 2 - (vectors**2).sum(1)).sum(1, keepdim=True) / 2
    return torch.sigmoid(first(fields).sum(1) + pairs).squeeze(1)


def fast_text(words, head, tokens):
    mask = (tokens != 0).unsqueeze(-1)
    return head((words(tokens) * mask).sum(1) / mask.sum(1).clamp(min=1)).log_softmax(-1)


def own_layer_norm(layer, x):
    x = layer(x)
    return (x - x.mean(-1, keepdim=True)) / (x.var(-1, unbiased=False, keepdim=True) + 1e-5).sqrt()


def experts(gate, first, second, x):
    left, right = x.chunk(2, 1)
    each = torch.stack([F.elu(first(left)), F.relu6(second(right))], -1)
    return torch.einsum("bde,be->bd", each, gate(x).softmax(-1)).max(1).values


def last_of_history(items, block, history):
    mask = torch.ones(history.shape[1], history.shape[1], dtype=torch.bool).triu(1)
    return block(items(history), mask)[:, -1] @ items.weight.T


def many_candidates(users, items, tower, top, user, item):
    own = tower(users(user.repeat(1, 1).expand(item.shape[0], -1)))
    return top(torch.cat([own, items(item)], 1))


# For each, how to make it, how to draw `n` samples, and an op that it must be raised to.
MODELS = {
    "ranker": (Ranker, lambda n: (torch.randn(n, 5), ids(n, 3, 2)), "pair_dots"),
    "two towers": (
        lambda: Of(
            two_towers,
            nn.EmbeddingBag(20, 8),
            nn.Embedding(20, 4),
            nn.Linear(8, 6),
            nn.Linear(8, 6),
        ),
        lambda n: (ids(n, 2 + n), ids(n, 2)),
        "embedding_bag",
    ),
    "factorisation machine": (
        lambda: Of(factorisation_machine, nn.Embedding(20, 1), nn.Embedding(60, 8)),
        lambda n: (ids(n, 3),),
        "embedding_bag",
    ),
    "batch norm": (
        lambda: nn.Sequential(
            nn.Linear(5, 40), trained_batch_norm(40), nn.PReLU(), nn.Dropout(), nn.Linear(40, 1)
        ),
        lambda n: (torch.randn(n, 5),),
        "product",
    ),
    "fastText": (
        lambda: Of(fast_text, nn.Embedding(20, 8, padding_idx=0), nn.Linear(8, 3)),
        lambda n: (ids(n, 2 * n),),
        "embedding_bag",
    ),
    "ragged bags": (
        lambda: Of(lambda bag, *given: bag(*given), nn.EmbeddingBag(20, 8, mode="sum")),
        lambda n: (ids(3 * n), torch.arange(n) * 2, torch.rand(3 * n)),
        "embedding_bag",
    ),
    "own layer norm": (
        lambda: Of(own_layer_norm, nn.Linear(5, 9)),
        lambda n: (torch.randn(n, 5),),
        "layer_norm",
    ),
    "bilinear": (
        lambda: Of(lambda layer, x: layer(x[:, :2], x[:, 2:]), nn.Bilinear(2, 3, 4)),
        lambda n: (torch.randn(n, 5),),
        "product",
    ),
    "experts": (
        lambda: Of(experts, nn.Linear(6, 2), nn.Linear(3, 4), nn.Linear(3, 4)),
        lambda n: (torch.randn(n, 6),),
        "product",
    ),
    "sequences": (
        lambda: Of(
            last_of_history,
            nn.Embedding(20, 8),
            nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
        ),
        lambda n: (ids(n, n + 2),),
        "layer_norm",
    ),
    "candidates": (
        lambda: Of(
            many_candidates,
            nn.EmbeddingBag(20, 8),
            nn.Embedding(20, 4),
            nn.Linear(8, 16),
            nn.Linear(20, 3),
        ),
        lambda n: (ids(1, n), ids(n)),
        "product",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_takes_any_batch(name, tmp_path):
    make, draw, op = MODELS[name]
    torch.manual_seed(0)
    module = make().eval()
    model = st.export(module, draw(3))
    assert op in groups_of(model, tmp_path)
    for samples in (1, 2, 17):
        assert_agree(model, module, *draw(samples))


def test_the_user_is_worked_on_once(tmp_path):
    make, draw, _ = MODELS["candidates"]
    groups = groups_of(st.export(make().eval(), draw(3)), tmp_path).split("  group ")
    of_user = [each for each in groups if "product" in each and "?" not in each.splitlines()[1]]
    assert len(of_user) == 2 and sum("product" in each.splitlines()[0] for each in groups) == 3


@pytest.mark.parametrize(("family", "attention"), FAMILIES)
def test_an_encoder(family, attention):
    torch.manual_seed(0)
    module = Encoder(family, attention).eval()
    model = st.export(module, sentences(1, 5))
    for size in ((1, 2), (3, 9), (1, 512 if family == "bert" else 20)):
        assert_agree(model, module, *sentences(*size))


def test_inputs_and_results_keep_their_names_and_forms():
    class Nested(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(3, 2)

        def forward(self, parts, *, scales, negates=False):
            y = self.layer(parts["a"] + parts["b"]) * scales[0]
            return {"score": -y if negates else y, "none": None, "total": y.sum(1)}

    module, a, b, scale = Nested(), torch.randn(4, 3), torch.randn(4, 3), torch.tensor(2.0)
    model = st.export(module, ({"a": a, "b": a},), {"scales": [scale], "negates": True})
    assert [x.name for x in (*model.forward.inputs, *model.forward.outputs)] == [
        "parts_a",
        "parts_b",
        "scales_0",
        "score",
        "total",
    ]
    given = {"negates": True, "scales": [scale], "parts": {"b": b[:2], "a": a[:2]}}
    assert_close(model(**given), [x for x in module(**given).values() if x is not None])
    with pytest.raises(Error, match="exported for the argument True, not False"):
        model(**given | {"negates": False})
    with pytest.raises(Error, match="expects the inputs parts, scales, negates"):
        model(a)


def overwritten(x):
    y = x.clone()
    y[y < 0], y[:, -1], y[:, 1:2] = 0.5, x[:, 0], 7
    return y


FUNCTIONS = {
    "powers of a length": lambda x, _: x / x.shape[1] ** 0.5
    + 0.9 ** x.shape[1]
    + (x.shape[0] + 1) ** 1.5,
    "shares of a length": lambda x, _: x * (1 / x.shape[1]) - x.shape[1] * 0.3 + x.shape[0] / 2,
    "hashing": lambda _, k: torch.stack(
        [(k - 9) % 4, (k - 9) // -3, (k - 9).fmod(4), k.div(k - 20, rounding_mode="trunc")]
    ),
    "one hot": lambda _, k: F.one_hot(k, 20),
    "buckets": lambda _, k: sum(
        torch.bucketize(k, torch.tensor([3, 4, 11]), right=x) for x in (True, False)
    ),
    "extremes": lambda x, k: (
        x.sqrt().argmax(1) + k.min(-1).indices * 100,
        x.argmin(0, True),
        x.argmax(),
    ),
    "assignments": lambda x, _: overwritten(x),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_plain_code_at_other_sizes(name):
    module = Of(FUNCTIONS[name])
    model = st.export(module, (torch.randn(3, 4), ids(3, 4)))
    assert_agree(model, module, torch.randn(5, 9), ids(5, 9))


def test_keywords_that_have_no_parameter():
    class Keywords(nn.Module):
        def forward(self, x, **rest):
            return x + rest["a"] * rest["b"]

    model = st.export(
        Keywords(), torch.randn(2, 3), dict(zip("ab", torch.randn(2, 2, 3), strict=True))
    )
    assert_agree(model, Keywords(), torch.randn(4, 5), b=torch.randn(4, 5), a=torch.randn(4, 5))


class Awkward(nn.Module):
    """Its `state_dict` has a scalar, tied weights and a hyphen, and lacks a buffer."""

    def __init__(self):
        super().__init__()
        self.tables, self.head = nn.ModuleDict({"user-id": nn.Embedding(20, 4)}), nn.Linear(4, 20)
        self.head.weight, self.scale = self.tables["user-id"].weight, nn.Parameter(torch.rand(()))
        self.register_buffer("shift", torch.arange(4.0), persistent=False)

    def forward(self, users):
        return self.head(self.tables["user-id"](users) + self.shift) * self.scale


def test_a_state_dict_serves_as_new_weights(tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    first, second, path = Awkward(), Awkward(), tmp_path / "new.safetensors"
    model, apart = st.export(first, ids(3)), {k: x.clone() for k, x in second.state_dict().items()}
    for left_out in (None, "head.weight", "tables.user-id.weight"):
        safetensors.save_file({k: x for k, x in apart.items() if k != left_out}, path)
        assert_agree(model.with_weights(path), second, ids(5))
    safetensors.save_file(apart | {"head.weight": torch.zeros(20, 4)}, path)
    with pytest.raises(Error, match="several names, whose values differ"):
        model.with_weights(path)

    module = Of(lambda own, users: own.tables["user-id"](users) * own.scale, first)
    torch.onnx.export(module, (ids(3),), tmp_path / "m.onnx", dynamo=False)
    model, own = (
        sluice.compile(tmp_path / "m.onnx"),
        {k: x.clone() for k, x in module.state_dict().items()},
    )
    safetensors.save_file(own, path)
    assert_agree(model.with_weights(path), module, ids(3))
    safetensors.save_file(own | {"layers.0.scale": torch.tensor(2.0)}, path)
    with pytest.raises(Error, match=r"'layers.0.scale' is compiled in"):
        model.with_weights(path)


def test_a_branch_on_a_size_is_checked():
    module = Of(lambda x: x.cumsum(1) if x.shape[1] > 10 else x * 2)
    model = st.export(module, torch.randn(2, 5))
    assert_agree(model, module, torch.randn(3, 10))
    with pytest.raises(Error, match=r"exported for inputs_0.shape\[1\] <= 10"):
        model(torch.randn(2, 11))
    model = st.export(Of(lambda x: x + 1 if x.shape[0] % 2 else x * 2), torch.randn(4, 5))
    with pytest.raises(Error, match="the model was exported for"):
        model(torch.randn(5, 5))


def test_an_input_that_is_too_long():
    module = Of(lambda table, x: x + table.weight[: x.shape[1], 0], nn.Embedding(6, 1))
    model = st.export(module, torch.randn(2, 4))
    assert_agree(model, module, torch.randn(3, 6))
    with pytest.raises(Error, match=r"exported for inputs_0.shape\[1\] <= 6"):
        model(torch.randn(2, 7))


def test_too_many_tokens_for_positions_that_are_broadcast():
    def add_positions(table, x):
        return x + table.weight.T[:, : x.shape[1]].expand(x.shape[0], x.shape[1])

    model = st.export(Of(add_positions, nn.Embedding(6, 1)), torch.randn(2, 4))
    with pytest.raises(Error, match=r"exported for inputs_0.shape\[1\] <= 6"):
        model(torch.randn(2, 7))


@pytest.mark.parametrize(
    "cut",
    [
        lambda x: x[:, :6].sum(1),
        lambda x: x[:, :6].contiguous().flatten(1) * 2,
        lambda x: x[:, :6] + x[:, :1],
        lambda x: x[:, :6, None].expand(-1, -1, 3, -1).softmax(1),
    ],
)
def test_a_module_that_cuts_its_input_takes_a_longer_one(cut):
    module = Of(cut)
    assert_agree(st.export(module, torch.randn(2, 4, 5)), module, torch.randn(3, 9, 5))


@pytest.mark.parametrize(
    ("split", "taken", "refused"),
    [
        (lambda x: x.split(2, 1), [3, 4], [1, 2, 5, 9]),
        (lambda x: x.split(6, dim=1), [2, 6], [7]),
        (lambda x: x.split(x.shape[1] // 2, 1), [2, 6], [3, 9]),
        (lambda x: x.chunk(2, -2), [2, 3, 9], [1]),
        (lambda x: x.chunk(3, 1), [2, 4], [3, 5, 9]),
        (lambda x: x.tensor_split(3, 1), [4, 7], [2, 3, 9]),
        (lambda x: x.hsplit(2), [2, 6], [3]),
        (lambda x: x.tensor_split([1, 3], 1), [1, 2, 9], []),
    ],
)
def test_a_split_of_an_open_axis_is_right_or_refused(split, taken, refused):
    module = Of(lambda x: sum(piece.sum(1) * n for n, piece in enumerate(split(x), 1)))
    model = st.export(module, torch.randn(2, 4, 5))
    for length in taken:
        assert_agree(model, module, torch.randn(3, length, 5))
    for length in refused:
        with pytest.raises(Error, match="the model was exported for"):
            model(torch.randn(3, length, 5))


@pytest.mark.filterwarnings("ignore:var")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:, 0].contiguous() * 2,
        lambda x: x.transpose(0, 1).contiguous() * 2,
        lambda x: x.var(1, correction=3) < 0.5,
    ],
)
def test_axes_of_one_element_are_served(function):
    module = Of(function)
    model = st.export(module, torch.randn(2, 4, 5))
    for shape in [(1, 4, 5), (3, 1, 5), (3, 2, 5)]:
        assert_agree(model, module, torch.randn(shape))


def test_a_newcomers_mistakes_are_named(tmp_path):
    module, x = Of(torch.add), torch.ones(2, 3)
    torch.save(nn.Linear(2, 2).state_dict(), tmp_path / "w.pt")
    packed = sluice.quantize(torch.ones(4, 8), 8)
    for mistake, message in [
        (lambda: st.export(module, x, x), "as one tuple"),
        (lambda: st.export(module, {"x": x}), "kwargs="),
        (lambda: st.export(module, x.numpy()), "one is a NumPy array"),
        (lambda: sluice.compile(module), "call sluice.torch.export"),
        (lambda: sluice.compile(tmp_path / "w.pt"), "such as a PyTorch checkpoint"),
        (lambda: st.export(module, (x, x)).with_weights({}), "path of a file, but got a dict"),
        (lambda: sluice.embedding_bag(x.long(), packed), "pass bits=8"),
    ]:
        with pytest.raises(Error, match=message):
            mistake()


def test_all_that_is_missing_is_listed():
    module = Of(lambda conv, x: conv(x).relu().sort().values.lgamma(), nn.Conv1d(2, 2, 1))
    with pytest.raises(Error) as refusal:
        st.export(module, torch.randn(3, 2, 4))
    lines = str(refusal.value).splitlines()
    assert lines[0] == "Sluice cannot translate 3 things in the model:"
    assert "convolution in 'layers.0' (example_models.py:" in lines[1] and "sort" in lines[2]
    with pytest.raises(Error, match=r"eval\(\)"):
        st.export(
            nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Dropout()), torch.randn(3, 2)
        )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_float_types(dtype):
    module, x = (
        nn.Sequential(nn.Linear(70, 33), nn.GELU(), nn.Linear(33, 2)).to(dtype),
        torch.randn(5, 70, dtype=dtype),
    )
    assert_close(
        st.export(module, x)(x),
        module(x),
        **({} if dtype == torch.float64 else {"rtol": 2e-2, "atol": 4e-3}),
    )


def test_a_model_is_saved_and_takes_new_weights_with_no_compile(tmp_path, compiles):
    safetensors = pytest.importorskip("safetensors.torch")
    first, second, batch = Ranker().eval(), Ranker().eval(), (torch.randn(4, 5), ids(4, 3, 2))
    model, expected = st.export(first, batch), first(*batch)
    first.top[0].weight.data.zero_()
    first.bags[0].weight.data.zero_()
    model.save(tmp_path, "ranker")
    assert "ranker_open(" in (tmp_path / "ranker.h").read_text()
    assert_close(sluice.load(tmp_path / "libranker.so")(*batch), expected)

    compiles.clear()
    safetensors.save_file(
        {k: x.contiguous() for k, x in second.state_dict().items()},
        new := tmp_path / "new.safetensors",
    )
    for each in (
        model.with_weights(new),
        st.export(second, batch),
        sluice.load(tmp_path / "libranker.so", weights_file=new),
    ):
        assert_agree(each, second, *batch)
    assert not compiles
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(lambda _: model(*batch), range(64))), [expected] * 64)


def test_an_onnx_file_is_a_model(tmp_path):
    module, batch = Ranker().eval(), (torch.randn(4, 5), ids(4, 3, 2))
    torch.onnx.export(
        module, batch, path := tmp_path / "given.onnx", dynamo=False, input_names=["dense", "ids"]
    )
    model = sluice.compile(path)
    assert_agree(model, module, ids=batch[1], dense=batch[0])
    assert "pair_dots" in groups_of(model, tmp_path)
    model.save(tmp_path / "out", "ranker")
    assert "ranker_run(" in (tmp_path / "out/ranker.h").read_text()
    assert_agree(sluice.load(tmp_path / "out/libranker.so"), module, *batch)


def test_an_empty_example_is_refused_unless_its_shape_is_fixed():
    empty = torch.ones(0, 3)
    with pytest.raises(Error, match=r"an example input of shape \[0, 3\] is empty"):
        st.export(nn.SiLU(), empty)
    assert st.export(nn.SiLU(), empty, dynamic_shapes={})(empty).shape == (0, 3)
    assert st.export(nn.SiLU(), torch.ones(2, 3))(empty).shape == (0, 3)


def test_one_hot_gives_a_skipped_id_no_class():
    module, ids = Of(lambda ids: F.one_hot(ids, 3)), torch.tensor([0, 3, 2, -1])
    model = st.export(module, ids % 3, bad_ids="skip")
    assert model(ids).tolist() == [[1, 0, 0], [0, 0, 0], [0, 0, 1], [0, 0, 0]]
    with pytest.raises(Error, match="is 3, but"):
        st.export(module, ids % 3)(ids)

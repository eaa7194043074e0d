"""Whole models with attention: raised, ragged, without padding, and in 8 bits."""

import random
import subprocess

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn
from torch.testing import assert_close

import sluice
import sluice.torch as st
from example_models import FAMILIES, Encoder, Of, sentences
from sluice import Error
from sluice._commands import TOOLS

pytestmark = pytest.mark.filterwarnings("ignore")
WIDTH = 32
MASKS = torch.tensor(
    [[1, 1, 1, 0, 0, 0, 0], [0, 0, 0, 1, 1, 1, 1], [1, 0, 1, 0, 0, 1, 0], [0] * 7, [1] * 7]
)


@pytest.fixture(autouse=True)
def _without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def explain(model, folder):
    (graph := folder / "model.mlir").write_bytes(model._recipe.source("model"))
    command = [TOOLS / "sluice", "compile", graph, "--explain", *model._recipe.flags]
    return subprocess.check_output(command, text=True)


def assert_near(actual, expected):
    assert_close(actual, expected, rtol=1e-4, atol=2e-5)


def by_hand(hide):
    def attend(q, k, v, keys):
        return hide(q @ k.transpose(-1, -2) / 3, keys).softmax(-1) @ v

    return attend


def causal(scores):
    return scores.masked_fill(torch.ones(scores.shape[-2:], dtype=bool).triu(1), -torch.inf)


def by_einsum(q, k, v, keys):
    scores = torch.einsum("bhqd,bhkd->bhqk", q * 0.3, k).masked_fill(~keys, -1e9)
    return torch.einsum("bhqk,bhkd->bqhd", scores.softmax(-1), v).transpose(1, 2)


def with_distances(scores, keys):
    positions = torch.arange(scores.shape[-1])
    return torch.where(keys, scores - (positions - positions[:, None]).abs(), torch.finfo().min)


SPELLINGS = {
    "sdpa": F.scaled_dot_product_attention,
    "added": by_hand(lambda scores, keys: scores + (1 - keys.float()) * -10000),
    "filled": by_hand(lambda scores, keys: scores.masked_fill(~keys, -1e4)),
    "causal": by_hand(lambda scores, keys: causal(scores + (1 - keys.float()) * -1e9)),
    "distances": by_hand(with_distances),
    "einsum": by_einsum,
}


class Attention(nn.Module):
    def __init__(self, spelling):
        super().__init__()
        self.attend, self.inner = SPELLINGS[spelling], nn.Linear(WIDTH, 3 * WIDTH)

    def forward(self, x, mask):
        q, k, v = (
            each.unflatten(-1, (4, -1)).transpose(1, 2) for each in self.inner(x).chunk(3, -1)
        )
        return x + self.attend(q, k, v, mask[:, None, None] == 1).transpose(1, 2).flatten(2)


class Masked(Of):
    def forward(self, x, mask):
        return self.function(*self.layers, x, mask)


def own_layer(layer, x, mask):
    return layer(x, src_key_padding_mask=mask == 0)


def with_weights(layer, x, mask):
    x = x.transpose(0, 1)
    return layer(x, x, x, key_padding_mask=mask == 0)[0].transpose(0, 1)


LAYERS = {
    **{name: lambda name=name: Attention(name) for name in SPELLINGS},
    "layer": lambda: Masked(own_layer, nn.TransformerEncoderLayer(WIDTH, 4, 48, batch_first=True)),
    "multihead": lambda: Masked(with_weights, nn.MultiheadAttention(WIDTH, 2)),
}
PER_TOKEN = {
    "flat": lambda: Masked(lambda f, x, _: f(x.flatten(0, 1)).view_as(x), nn.Linear(WIDTH, WIDTH)),
    "gate": lambda: Masked(
        lambda f, x, _: F.glu(torch.cat([f(x), x], -1)), nn.Linear(WIDTH, WIDTH)
    ),
    "norm": lambda: Masked(lambda f, x, _: f(x), nn.LayerNorm(WIDTH)),
    "spread": lambda: Masked(lambda x, _: x / (1 + x.abs().amax(-1, keepdim=True))),
    "zeroed": lambda: Masked(lambda x, mask: x * mask[..., None]),
    "placed": lambda: Masked(
        lambda f, x, _: x + f(torch.arange(x.shape[1])), nn.Embedding(9, WIDTH)
    ),
    "context": lambda: Masked(lambda x, mask: x + (x * mask[..., None]).sum(1, keepdim=True) / 7),
}


class Stack(nn.Module):
    def __init__(self, *layers, pool=lambda x, mask: x):
        super().__init__()
        self.words, self.layers, self.pool = nn.Embedding(50, WIDTH), nn.ModuleList(layers), pool
        self.eval()

    def forward(self, ids, mask):
        x = self.words(ids)
        for layer in self.layers:
            x = layer(x, mask)
        return self.pool(x, mask)


IDS = torch.randint(50, MASKS.shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", LAYERS)
def test_attention_is_raised_and_drops_padding(name, tmp_path):
    module = Stack(LAYERS[name]())
    dense = st.export(module, (IDS, MASKS))
    assert "attention" in explain(dense, tmp_path)
    # PyTorch's quick path for its own layers gives NaN for an empty sequence.
    assert_near(dense(IDS, MASKS)[[0, 1, 2, 4]], module(IDS, MASKS)[[0, 1, 2, 4]])
    packed = st.export(module, (IDS, MASKS), padding="mask")
    assert_near(packed(IDS, MASKS), dense(IDS, MASKS).where(MASKS[..., None] == 1, 0))


@pytest.mark.parametrize("spelling", ["filled", "added"])
def test_a_query_that_sees_nothing_keeps_its_meaning(spelling):
    module = Stack(Attention(spelling))
    assert_close(st.export(module, (IDS, MASKS))(IDS, MASKS), module(IDS, MASKS), rtol=0, atol=1e-3)


def test_weights_that_are_a_result_stay(tmp_path):
    def attend(q, k):
        return (weights := (q @ k.mT).softmax(-1)) @ k, weights

    inputs = torch.randn(2, 5, 4), torch.randn(2, 6, 4)
    model = st.export(Of(attend), inputs)
    assert "attention" not in explain(model, tmp_path)
    assert_near(model(*inputs), attend(*inputs))


def by_a_query(x, mask):
    query = torch.ones(x.shape[0], 1, WIDTH)
    return F.scaled_dot_product_attention(query, x, x, mask[:, None] == 1)


POOLINGS = {
    "mean": lambda x, mask: (x * mask[..., None]).sum(1) / mask.sum(1, True).clamp(min=1),
    "max": lambda x, mask: x.masked_fill(mask[..., None] == 0, -1e9).amax(1),
    "product": lambda x, mask: mask[:, None].float() @ x,
    "softmax": lambda x, mask: (
        x * x[..., :1].masked_fill(mask[..., None] == 0, -1e9).softmax(1)
    ).sum(1),
    "last": lambda x, mask: x[torch.arange(x.shape[0]), (mask * torch.arange(x.shape[1])).amax(1)],
    "query": by_a_query,
}


@pytest.mark.parametrize("name", POOLINGS)
def test_poolings_that_follow_the_mask(name):
    module = Stack(Attention("added"), pool=POOLINGS[name])
    model, filled = st.export(module, (IDS, MASKS), padding="mask"), [0, 1, 2, 4]
    assert_near(model(IDS[filled], MASKS[filled]), module(IDS[filled], MASKS[filled]))
    # These two take something from an empty sequence.
    if name in ("softmax", "last"):
        with pytest.raises(Error, match="of sequence 3, which is not computed since 'mask' is 0"):
            model(IDS, MASKS)
    else:
        assert_near(model(IDS, MASKS), module(IDS, MASKS))


@pytest.mark.parametrize(
    ("pool", "op"),
    [
        (lambda x, _: x.mean(1), "mean"),
        (lambda x, _: x[:, 1:] - x[:, :-1], "slice"),
        (lambda x, _: x @ x.mT, "matmul"),
    ],
)
def test_poolings_that_do_not(pool, op):
    with pytest.raises(Error, match=f"{op}.* reads places where 'mask' is 0"):
        st.export(Stack(Attention("sdpa"), pool=pool), (IDS, MASKS), padding="mask")


class TwoSequences(Stack):
    def forward(self, other, ids, mask):
        states = super().forward(ids, mask)
        return F.scaled_dot_product_attention(self.words(other), states, states, mask[:, None] == 1)


def test_another_sequence_of_the_same_fixed_length_is_not_padded():
    module, inputs = TwoSequences(Attention("sdpa")), (IDS.flip(0), IDS, MASKS)
    model = st.export(module, inputs, dynamic_shapes={}, padding="mask")
    assert_near(model(*inputs), module(*inputs))


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(x, marks=pytest.mark.full) for x in range(2, 24))]
)
def test_random_models(seed):
    choose = random.Random(seed)
    kinds = choose.choices([*LAYERS.values(), *PER_TOKEN.values()], k=4)
    pool = choose.choice([POOLINGS["mean"], POOLINGS["max"], lambda x, mask: x * mask[..., None]])
    module = Stack(*(kind() for kind in kinds), pool=pool)
    mask = (torch.rand(choose.randint(2, 40), choose.randint(2, 9)) < choose.random()).long()
    mask[:, choose.randrange(mask.shape[1])] = 1
    ids, shapes = torch.randint(50, mask.shape), choose.choice([None, {}])
    assert_near(
        st.export(module, (ids, mask), dynamic_shapes=shapes, padding="mask")(ids, mask),
        module(ids, mask),
    )
    small = st.export(module, (ids, mask), padding="mask", weights="int8")
    assert F.cosine_similarity(small(ids, mask).flatten(), module(ids, mask).flatten(), 0) > 0.999
    assert torch.equal(small(ids[-1:], mask[-1:]), small(ids, mask)[-1:])


@pytest.mark.parametrize(("family", "attention"), FAMILIES)
def test_encoders(family, attention):
    module, inputs = Encoder(family, attention).eval(), sentences(5, 9)
    assert_near(st.export(module, sentences(2, 4), padding="mask")(*inputs), module(*inputs))


def test_int8_models_save_load_and_take_new_weights(tmp_path):
    first, second = (Stack(Attention("sdpa"), pool=POOLINGS["mean"]) for _ in range(2))
    model = st.export(first, (IDS, MASKS), weights="int8")
    assert "words.weight: f32[50, 32] -> ui8[50, 40], largest error" in model.weights_report
    assert "all weights: 19,072 bytes -> 6,224 bytes" in model.weights_report
    model.save(tmp_path)
    assert torch.equal(sluice.load(tmp_path / "libmodel.so")(IDS, MASKS), model(IDS, MASKS))
    same = model.with_weights(tmp_path / "model.weights.safetensors")
    assert torch.equal(same(IDS, MASKS), model(IDS, MASKS))
    save_file(second.state_dict(), tmp_path / "second.safetensors")
    other = model.with_weights(tmp_path / "second.safetensors")
    assert_close(other(IDS, MASKS), second(IDS, MASKS), rtol=0, atol=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "int4"}, "'weights' must be"),
        ({"padding": 1}, "name of an input"),
        ({"padding": "m"}, "which has: ids, mask"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(Error, match=message):
        st.export(Stack(), (IDS, MASKS), **options)


class Recommender(nn.Module):
    """SASRec. Unless it stays ragged, it pads as FBGEMM's users do."""

    def __init__(self, is_ragged):
        super().__init__()
        self.items, self.places = nn.Embedding(50, WIDTH), nn.Parameter(torch.randn(6, WIDTH))
        self.inner, self.norm = nn.Linear(WIDTH, 3 * WIDTH), nn.LayerNorm(WIDTH)
        self.is_ragged = is_ragged

    def forward(self, ids, offsets):
        ops, total = st if self.is_ragged else torch.ops.fbgemm, ids.shape[0]
        places = self.places.expand(offsets.shape[0] - 1, -1, -1)
        x = self.items(ids) + ops.dense_to_jagged(places, [offsets], total)[0]
        parts = self.inner(self.norm(x)).chunk(3, -1)
        if self.is_ragged:
            y = st.scaled_dot_product_attention(*parts, is_causal=True, offsets=offsets)
            return st.pool_segments(x + y, offsets, "sum")
        padded = (ops.jagged_to_padded_dense(each, [offsets], [6]) for each in parts)
        y = F.scaled_dot_product_attention(*padded, is_causal=True)
        return torch.segment_reduce(
            x + ops.dense_to_jagged(y, [offsets], total)[0], "sum", offsets=offsets
        )


@pytest.mark.parametrize("is_ragged", [False, True])
def test_a_sequence_recommender_exports_whole(is_ragged):
    pytest.importorskip("fbgemm_gpu")
    module, own = Recommender(is_ragged=False), Recommender(is_ragged=True)
    own.load_state_dict(module.state_dict())
    model = st.export(own if is_ragged else module, (IDS[0], torch.tensor([0, 2, 7])))
    ids, offsets = IDS.flatten()[:13], torch.tensor([0, 6, 6, 7, 10, 13])
    assert_near(model(ids, offsets), module(ids, offsets))
    with pytest.raises(Error, match=r"offsets\[2\] is 1, but offsets must not fall"):
        model(ids, torch.tensor([0, 6, 1, 13]))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_segment_reduce_keeps_pytorchs_empty_segments(mode):
    module = Of(lambda x, offsets: torch.segment_reduce(x, mode, offsets=offsets))
    inputs = torch.randn(5, 3), torch.tensor([0, 2, 2, 5])
    assert_close(st.export(module, inputs)(*inputs), module(*inputs), equal_nan=True)


def test_the_jagged_functions_are_fbgemms():
    pytest.importorskip("fbgemm_gpu")
    offsets, found = [torch.tensor([0, 1, 1, 4]), torch.tensor([0, 3, 3, 4, 9])], []
    with torch.enable_grad():
        values = torch.randn(9, 5, requires_grad=True)
        for ops in (st, torch.ops.fbgemm):
            padded = ops.jagged_to_padded_dense(values, offsets, [2, 4], 0.5)
            back = ops.dense_to_jagged(padded.sin(), offsets)
            found.append([padded, back, torch.autograd.grad(back[0].exp().sum(), values)])
    assert_close(*found)


def test_a_ragged_mask_needs_all_its_axes():
    x, offsets = torch.ones(2, 4, 3), torch.tensor([0, 2, 4])
    with pytest.raises(Error, match="expects 'mask' to have rank 4, but got rank 3"):
        st.scaled_dot_product_attention(x, x, x, torch.ones(2, 2, 2), offsets=offsets)


def test_dense_features_as_wide_as_the_tokens_are_not_padded():
    def score(words, inner, ids, mask, dense):
        return POOLINGS["mean"](inner(words(ids)), mask) + dense

    module, inputs = Of(score, nn.Embedding(50, 8), nn.Linear(8, 7)), (IDS, MASKS, torch.ones(5, 7))
    model = st.export(module, inputs, dynamic_shapes={}, padding="inputs_1")
    assert_near(model(*inputs), module(*inputs))


@pytest.mark.parametrize(("family", "attention"), FAMILIES)
def test_a_bare_encoder_takes_a_tokenizers_batch(family, attention):
    def batch(count, length):
        ids, mask = sentences(count, length)
        return {"input_ids": ids, "token_type_ids": torch.zeros_like(ids), "attention_mask": mask}

    module, given = Encoder(family, attention).model.eval(), batch(5, 9)
    model = st.export(module, kwargs=batch(2, 4), padding="attention_mask")
    expected = module(**given).last_hidden_state * given["attention_mask"][..., None]
    assert_near(model(**given)[0] if len(model.forward.outputs) > 1 else model(**given), expected)


def test_a_mask_that_is_indexed_finds_its_tokens_among_other_sequences():
    def attend(words, inner, other, ids, mask):
        samples, places = (torch.arange(extent) for extent in ids.shape)
        keys, allowed = inner(words(ids)), mask[samples[:, None, None], places] == 1
        return F.scaled_dot_product_attention(words(other), keys, keys, allowed)

    module, inputs = Of(attend, nn.Embedding(50, 8), nn.Linear(8, 8)), (IDS[:, :3], IDS, MASKS)
    model = st.export(module, inputs, padding="inputs_2")
    assert_near(model(*inputs), module(*inputs))
    with pytest.raises(Error, match="dimension 0 of 'inputs_1' is 5, but that of 'inputs_2' is 10"):
        model(*inputs[:2], MASKS.repeat(2, 1))


def test_a_mask_that_meets_no_tokens_must_fit_one_input():
    def add(words, inner, first, second, mask):
        return inner(words(first)), inner(words(second)), mask.sum(1)

    module = Of(add, nn.Embedding(50, 8), nn.Linear(8, 8))
    with pytest.raises(Error, match="marks the padding of 'inputs_0' or of 'inputs_1'"):
        st.export(module, (IDS, IDS, MASKS), padding="inputs_2")


def test_attention_refuses_dropout():
    with pytest.raises(Error, match="no dropout"):
        st.scaled_dot_product_attention(*[torch.ones(2, 2)] * 3, dropout_p=0.1)

"""Swapped models and our own collection, against TorchRec."""

import copy
import io

import pytest

torch = pytest.importorskip("torch")
torchrec = pytest.importorskip("torchrec")

from fbgemm_gpu import split_table_batched_embeddings_ops_inference as batched
from fbgemm_gpu.split_embedding_configs import SparseType
from torch import nn
from torch.distributed import checkpoint
from torch.distributed.checkpoint.state_dict import get_model_state_dict
from torch.testing import assert_close
from torchrec import KeyedJaggedTensor, PoolingType
from torchrec.inference.modules import quantize_inference_model
from torchrec.models.dlrm import DLRM, DLRM_DCN

import sluice.torch as st
from feature_batches import CONFIGS, SUMS, make_batch
from served import build_program, serve_once
from sluice import Error
from sluice.torchrec import swap

FEATURES = [name for each in CONFIGS for name in each.features]


def make_keyed(samples, seed, is_weighted=False):
    """Its features are in another order than the tables'."""
    ids, offsets = make_batch(samples, seed)
    weights = torch.linspace(-1, 2, len(ids)) if is_weighted else None
    return KeyedJaggedTensor(FEATURES, ids, weights, offsets.diff()).permute([3, 1, 0, 2])


def make_bags(configs=CONFIGS, width=None, **options):
    torch.manual_seed(0)
    tables = [
        torchrec.EmbeddingBagConfig(
            each.num_embeddings,
            width or each.embedding_dim,
            f"of_{each.name}",
            feature_names=list(each.features),
            pooling=PoolingType(each.pooling.upper()),
        )
        for each in configs
    ]
    return torchrec.EmbeddingBagCollection(tables, **options)


def make_sequences(**options):
    torch.manual_seed(0)
    tables = [
        torchrec.EmbeddingConfig(
            each.num_embeddings, 8, f"of_{each.name}", feature_names=[*each.features]
        )
        for each in CONFIGS
    ]
    return torchrec.EmbeddingCollection(tables, **options)


def make_ranker(kind):
    crosses = {"dcn_num_layers": 2, "dcn_low_rank_dim": 4} if kind is DLRM_DCN else {}
    return kind(make_bags(width=8), 5, [16, 8], [16, 1], **crosses)


def make_request(samples, seed):
    dense = torch.randn(samples, 5, generator=torch.Generator().manual_seed(seed))
    return dense, make_keyed(samples, seed)


def assert_same_features(ours, theirs):
    assert type(ours) is type(theirs) and list(ours.keys()) == list(theirs.keys())
    if isinstance(ours, dict):
        parts = [
            [(x.values(), x.lengths(), x.weights_or_none()) for x in each.values()]
            for each in (ours, theirs)
        ]
        return assert_close(*parts)
    assert_close(ours.to_dict(), theirs.to_dict())


def train(model, optimizer, seeds):
    losses = []
    for seed in seeds:
        dense, keyed = make_request(16, seed % 20)
        optimizer.zero_grad()
        labels = (dense[:, :1] > keyed["users"].lengths()[:, None] - 2).float()
        loss = nn.functional.binary_cross_entropy_with_logits(model(dense, keyed), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize(("kind", "sparse"), [(DLRM, None), (DLRM_DCN, True)])
def test_a_swapped_ranker_follows_the_loss_and_resumes_exactly(kind, sparse):
    def start(model):
        return model, torch.optim.Adagrad(model.parameters(), 0.02, initial_accumulator_value=1e-2)

    theirs, ours, resumed = (
        make_ranker(kind),
        *(swap(make_ranker(kind), sparse=sparse) for _ in "ab"),
    )
    assert list(ours.state_dict()) == list(theirs.state_dict())
    expected, running, resuming = train(*start(theirs), range(300)), start(ours), start(resumed)
    losses = train(*running, range(200))
    torch.save([each.state_dict() for each in running], file := io.BytesIO())
    for each, saved in zip(resuming, torch.load(io.BytesIO(file.getvalue())), strict=True):
        each.load_state_dict(saved)
    losses += train(*running, range(200, 300))
    assert losses == pytest.approx(expected, abs=1e-3) and sum(losses[-20:]) < 0.7 * sum(
        losses[:20]
    )
    assert train(*resuming, range(200, 300)) == losses[200:]


class Served(nn.Module):
    def __init__(self, ranker):
        super().__init__()
        self.ranker = ranker

    def forward(self, dense, ids, lengths):
        return self.ranker(dense, KeyedJaggedTensor(FEATURES, ids, lengths=lengths))


@pytest.mark.parametrize("kind", [DLRM, DLRM_DCN])
def test_a_swapped_ranker_exports(kind):
    def request(samples, seed):
        ids, offsets = make_batch(samples, seed)
        return torch.randn(samples, 5), ids, offsets.diff()

    theirs, open_size = Served(make_ranker(kind)), {0: torch.export.Dim.DYNAMIC}
    ours = swap(copy.deepcopy(theirs), sparse=True)
    exported = torch.export.export(ours, request(4, 0), dynamic_shapes=[open_size] * 3)
    assert "sluice.embedding_bag_collection" in str(exported.graph)
    other = request(7, 1)
    assert_close(exported.module()(*other), theirs(*other))


@pytest.mark.parametrize("dtype", [None, torch.int8, torch.quint4x2, torch.float16], ids=str)
@pytest.mark.parametrize("kind", [DLRM, DLRM_DCN])
def test_a_ranker_compiles_whole(kind, dtype):
    ranker = make_ranker(kind).eval().requires_grad_(False)
    ranker = ranker if dtype is None else quantize_inference_model(ranker, quantization_dtype=dtype)
    model = st.export(ranker, make_request(4, 0))
    assert not any(type(each).__module__.startswith("sluice") for each in ranker.modules())
    for samples in (1, 9):
        dense, keyed = make_request(samples, samples)
        assert_close(model(dense, keyed.permute([1, 0, 3, 2])), ranker(dense, keyed))


def test_a_ranker_runs_from_c(tmp_path):
    ranker, (dense, keyed) = make_ranker(DLRM).eval().requires_grad_(False), make_request(9, 1)
    st.export(ranker, make_request(4, 0)).save(tmp_path)
    inputs = [each.numpy() for each in (dense, keyed.values(), keyed.offsets())]
    served = serve_once(build_program(tmp_path), inputs, (9, 1))
    assert_close(torch.from_numpy(served.result), ranker(dense, keyed))


def with_inverse_indices(is_weighted):
    """The features have 2, 3, 1 and 2 distinct samples, of 4."""
    return KeyedJaggedTensor(
        FEATURES,
        torch.arange(9) % 3,
        torch.linspace(-1, 2, 9) if is_weighted else None,
        torch.tensor([1, 2, 0, 1, 1, 2, 1, 1]),
        stride_per_key_per_rank=[[2], [3], [1], [2]],
        inverse_indices=(
            FEATURES,
            torch.tensor([[0, 1, 1, 0], [2, 0, 1, 2], [0] * 4, [1, 1, 0, 1]]),
        ),
    )


SHARED = [st.TableConfig("a", 50, 4, ["item", "users"]), st.TableConfig("b", 50, 8, ["item"])]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("configs", [SUMS, SHARED], ids=["plain", "shared"])
@pytest.mark.parametrize(
    "keyed", [make_keyed(5, 0, True), with_inverse_indices(True)], ids=["plain", "inverse"]
)
def test_a_batch_means_what_it_means_in_torchrec(keyed, configs, is_weighted):
    theirs = make_bags(configs, is_weighted=is_weighted)
    swapped, expected = swap(copy.deepcopy(theirs)), theirs(keyed)
    assert_same_features(swapped(keyed), expected)
    for each in (theirs, swapped):
        each(keyed).values().square().sum().backward()
    assert_close(*([x.grad for x in each.parameters()] for each in (swapped, theirs)))

    for optimizer in (None, "rowwise_adagrad"):
        ours = st.EmbeddingBagCollection(configs, optimizer, is_weighted=is_weighted)
        ours.load_state_dict({k.replace("of_", ""): x for k, x in theirs.state_dict().items()})
        assert_close(ours(keyed), expected.values())


@pytest.mark.parametrize("need_indices", [False, True])
def test_sequences(need_indices):
    theirs, keyed = make_sequences(need_indices=need_indices), make_keyed(5, 0)
    ours = swap(copy.deepcopy(theirs))
    assert_same_features(ours(keyed), theirs(keyed))
    for each in (ours, theirs):
        sum(x.values().square().sum() for x in each(keyed).values()).backward()
    assert_close(*([x.grad for x in each.parameters()] for each in (ours, theirs)))


@pytest.mark.parametrize("dtype", [torch.int8, torch.quint4x2, torch.float16])
@pytest.mark.parametrize(
    "make", [lambda: make_bags(width=8), make_sequences], ids=["bags", "sequences"]
)
def test_quantised_collections(make, dtype, tmp_path):
    def saved_bytes(model):
        # TorchRec wraps 4-bit rows in a class of its own.
        return {key: getattr(each, "elem", each) for key, each in model.state_dict().items()}

    def quantize(model):
        return quantize_inference_model(model, quantization_dtype=dtype)

    theirs, keyed = quantize(nn.Sequential(make())), make_keyed(5, 0)
    for ours in (
        swap(quantize(nn.Sequential(make()))),
        swap(quantize(swap(nn.Sequential(make())))),
    ):
        assert type(ours[0]).__module__.startswith("sluice")
        assert_same_features(ours(keyed), theirs(keyed))
        assert_close(saved_bytes(ours), saved_bytes(theirs), rtol=0, atol=0)

    other = nn.Sequential(make())
    for table in other.parameters():
        table.data.mul_(3)
    other = quantize(other)
    ours.load_state_dict(other.state_dict())
    assert_same_features(ours(keyed), other(keyed))
    if dtype != torch.quint4x2:
        checkpoint.save(theirs.state_dict(), checkpoint_id=tmp_path, no_dist=True)
        checkpoint.load(get_model_state_dict(ours), checkpoint_id=tmp_path, no_dist=True)
        for each in (copy.deepcopy(ours), ours):
            assert_same_features(each(keyed), theirs(keyed))


def test_what_the_kernel_cannot_do_is_left_to_torchrec():
    theirs, keyed, calls = make_bags(), make_keyed(9, 0), []
    ours = swap(copy.deepcopy(theirs))
    for traced in (torchrec.fx.symbolic_trace(ours), torch.jit.script(ours)):
        assert_close(traced(keyed).values(), theirs(keyed).values())
    hook = ours.embedding_bags["of_users"].register_forward_hook(lambda *_: calls.append(1))
    ours(keyed)
    hook.remove()
    for each in (ours, theirs):
        each.embedding_bags["of_flags"].padding_idx = 1
    assert_same_features(ours(keyed), theirs(keyed))
    assert calls == [1]


def test_the_rows_of_fbgemm():
    kinds = [SparseType.INT8, SparseType.INT4, SparseType.FP16]
    specs = [("", 50, 24, kind, batched.EmbeddingLocation.HOST) for kind in kinds]
    theirs = batched.IntNBitTableBatchedEmbeddingBagsCodegen(
        specs, feature_table_map=[0, 1, 1, 2], device="cpu", output_dtype=SparseType.FP32
    )
    theirs.fill_random_weights()
    for codes, fields in theirs.split_embedding_weights():
        floats = (codes if fields is None else fields).view(torch.float16)
        floats.copy_(torch.randn(floats.shape) / 8)
    ids, offsets = (each.int() for each in make_batch(5, 0))
    tables, bits = st.import_fbgemm_tables(theirs)
    ours = st.embedding_bag_collection(ids, tables, offsets, feature_tables=[0, 1, 1, 2], bits=bits)
    assert bits == [8, 4, 0]
    assert_close(ours, theirs(ids, offsets))


def test_model_parallel_refuses_a_swapped_model(python, tmp_path):
    script = f"""
        import pytest, torch, torchrec, sluice.torchrec
        from torchrec.distributed import DistributedModelParallel
        store = "file://{tmp_path}/store"
        torch.distributed.init_process_group("gloo", store, rank=0, world_size=1)
        tables = torchrec.EmbeddingBagCollection([torchrec.EmbeddingBagConfig(9, 4, "t")])
        with pytest.raises(sluice.Error, match="cannot shard a swapped collection"):
            DistributedModelParallel(sluice.torchrec.swap(torch.nn.Sequential(tables)))
    """
    python(script, GLOO_SOCKET_IFNAME="lo")


def test_refusals():
    lacking = KeyedJaggedTensor(["users"], torch.tensor([1]), lengths=torch.tensor([1]))
    for module, keyed, message in [
        (st.EmbeddingBagCollection(CONFIGS), lacking, "lacks the feature 'item'"),
        (
            swap(make_bags()),
            KeyedJaggedTensor(FEATURES, torch.arange(4), None, torch.ones(4).long()),
            "'of_flags' has 3 rows",
        ),
        (swap(make_sequences()), lacking, "lacks the feature 'item'"),
        (swap(make_bags(SUMS, is_weighted=True)), make_keyed(2, 0), "has no weights"),
    ]:
        with pytest.raises(Error, match=message):
            module(keyed)
    with pytest.warns(UserWarning, match="none of TorchRec's collections"):
        swap(nn.Linear(2, 2))

"""`sluice.<op>`: results, and what compiles."""

import pickle

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import sluice
from cases import CASE_NAMES, CASES, IDS, LOW_RANK, TABLE, X, convert, real, reference

every_case = pytest.mark.parametrize(("name", "args", "kwargs"), CASES, ids=CASE_NAMES)


def test_every_function_has_a_case():
    functions = {name for name in sluice.__all__ if hasattr(getattr(sluice, name), "tracer")}
    in_test_tables = {"quantize", "dequantize", "update_tables"}
    assert functions == {name for name, _, _ in CASES} | in_test_tables


@every_case
def test_it_agrees_with_pytorch_on_both_kinds_of_tensor(name, args, kwargs):
    expected = reference(name)(*args, **kwargs)
    torch.testing.assert_close(getattr(sluice, name)(*args, **kwargs), expected)
    args, kwargs = convert(torch.Tensor.numpy, args, kwargs)
    out = np.empty_like(expected.numpy(), order="C")
    assert getattr(sluice, name)(*args, **kwargs, out=out) is out
    torch.testing.assert_close(torch.from_numpy(out), expected)


def test_new_sizes_and_numbers_do_not_compile(compiles):
    table = real(50, 13).half()

    def run(n):
        ids = torch.arange(3 * n) % 5
        sluice.embedding_bag(ids, table[: 10 + n], torch.arange(n), mode="sum")
        sluice.layer_norm(table[:n], 13)
        padded = sluice.pad(table[:n, : n + 1], (n + 1, 2), value=n)
        assert torch.equal(padded, torch.nn.functional.pad(table[:n, : n + 1], (n + 1, 2), value=n))
        assert torch.equal(sluice.tril(padded, 2 - n), padded.tril(2 - n))
        sluice.matrix_rank(real(n, 3, 3).float(), atol=0.1 * n)

    run(2)
    assert len(compiles) == 5
    for n in (1, 3, 0, 7):
        run(n)
    assert len(compiles) == 5
    # The same graph serves another spelling of the call, and another kind of tensor.
    sluice.layer_norm(normalized_shape=[13], eps=np.float64(1e-5), input=table.numpy())
    assert len(compiles) == 5
    assert sluice.layer_norm(table[:, :12], 12).shape == (50, 12)
    assert len(compiles) == 6


def test_more_calls_than_the_table_of_them_holds():
    x = np.ones((1, 1), np.int8)
    assert sum(sluice.triu(x, k).item() for k in range(-2500, 2500)) == 2501


def test_max_norm_leaves_the_table_alone():
    table = TABLE.clone()
    found = sluice.embedding(IDS, table, max_norm=1.0, norm_type=1)
    assert torch.equal(table, TABLE)
    torch.testing.assert_close(found, torch.nn.functional.embedding(IDS, table, None, 1.0, 1))


@pytest.mark.parametrize(
    "types",
    [
        "bool int32",
        "uint8 int8",
        "int64 float16",
        "float16 bfloat16",
        "uint8 float32",
        "float32 float64",
    ],
)
def test_blocks_are_promoted_as_in_pytorch(types):
    first, second = (getattr(torch, name) for name in types.split())
    block = torch.tensor([[200, 0, 1]]).to(first)
    for other in (torch.tensor([[-3], [2]]), torch.tensor(3)):
        blocks = block, other.to(second)
        torch.testing.assert_close(sluice.block_diag(*blocks), torch.block_diag(*blocks))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("int8", -2.7),
        ("uint8", 255),
        ("int64", 2**62 + 1),
        ("bool", 2),
        ("bfloat16", 1.00390625 + 2**-20),
        ("float16", -torch.inf),
    ],
)
def test_a_fill_takes_the_type_of_the_input(dtype, value):
    x = torch.zeros(1, dtype=getattr(torch, dtype))
    assert sluice.pad(x, (1, 0), value=value)[0] == torch.tensor(value).to(x.dtype)


def test_the_other_results_and_spellings():
    loss, pre_out = sluice.hsigmoid_loss(real(6, 5), IDS, 8, TABLE, return_pre_out=True)
    assert (loss.shape, pre_out.shape) == ((6, 1), (6, 3))
    assert sluice.matrix_rank(LOW_RANK, 1e9).tolist() == [0, 0, 0]
    assert sluice.vector_norm(X.half(), dtype=torch.float32).dtype == torch.float32
    assert sluice.normalize(torch.tensor(-3.0), dim=0) == -1
    assert pickle.loads(pickle.dumps(sluice.tril)) is sluice.tril


def test_is_same_shape_takes_dense_and_sparse_tensors():
    x = torch.ones(2, 3)
    kinds = [x, x.to_sparse(), x.to_sparse_csr(), x.numpy()]
    assert all(sluice.is_same_shape(one, other) is True for one in kinds for other in kinds)
    assert not any(sluice.is_same_shape(one, other) for one in kinds for other in (x.T, x[None]))


ERRORS = {
    r"^embedding: input\[4\] is 5, but 'weight' has 5 rows$": lambda: sluice.embedding(
        IDS, TABLE[:5]
    ),
    "'input' must be ranked tensor of 32-bit": lambda: sluice.embedding(TABLE, TABLE),
    "'weight' must be a tensor, but has type NoneType": lambda: sluice.embedding(IDS, None),
    "'input' must be a tensor, but has type list": lambda: sluice.tril([[1.0]]),
    "'tensors' must be a tensor, but has type list": lambda: sluice.block_diag([X[0]]),
    "at least one block": sluice.block_diag,
    "'mode' must be one of sum, mean, max": lambda: sluice.embedding_bag(IDS, TABLE, mode="add"),
    "rank 2 or more": lambda: sluice.tril(IDS),
    "'diagonal' must be an integer, but is 1.5": lambda: sluice.tril(X, 1.5),
    "'diagonal' does not fit in 64 bits": lambda: sluice.tril(X, 2**70),
    "'keepdim' must be a Python value": lambda: sluice.vector_norm(X, keepdim=np.array(False)),
    "'eps' must be a number": lambda: sluice.layer_norm(X, 9, eps="small"),
    r"'normalized_shape' is \[4\], but 'input' has shape \[3, 4, 9\]": lambda: sluice.layer_norm(
        X, 4
    ),
    "dimension 0 of 'weight' is 5": lambda: sluice.layer_norm(X, 9, real(5)),
    "list of pairs": lambda: sluice.pad(X, (1,)),
    "needs 2 axes, but 'input' has rank 1": lambda: sluice.pad(IDS, (1, 1, 1, 1)),
    "cannot be cropped by more": lambda: sluice.pad(X, (-5, -5)),
    "'value' is nan, which does not fit in int64": lambda: sluice.pad(IDS, (1, 1), value=torch.nan),
    "cannot allocate 'result'": lambda: sluice.pad(X, (2**46, 0)),
    "'data_format' must be one of NCL, NLC": lambda: sluice.zero_pad1d(X, 1, "NCHW"),
    "a maximum or a minimum needs an element": lambda: sluice.amax(X[:0], 0),
    "running statistics": lambda: sluice.instance_norm(X, real(4), real(4)),
    "whole alphas": lambda: sluice.scaled_embedding(IDS, TABLE.long(), alpha1=0.5),
    "torch.complex128, which is not supported": lambda: sluice.tril(X + 1j),
    "its type object is not supported": lambda: sluice.tril(np.array([[None]])),
    "it has rank 40, but the limit is 32": lambda: sluice.tril(np.ones((1,) * 40)),
    "cannot read a tensor": lambda: sluice.tril(X.to_sparse()),
    "'input' needs a gradient: detach it": lambda: sluice.tril(X.clone().requires_grad_()),
    "'y' must be a tensor, but has type int": lambda: sluice.is_same_shape(X, 3),
    r"the thread count must be in \[0, 256\]": lambda: sluice.set_num_threads(-1),
}


@pytest.mark.parametrize("message", ERRORS)
def test_bad_input_is_an_error(message):
    with pytest.raises(sluice.Error, match=message):
        ERRORS[message]()

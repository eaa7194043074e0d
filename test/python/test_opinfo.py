"""PyTorch's own operator samples, read from the installed package, through `sluice.torch`.

The backend gets a few of each op's, or as many as `SLUICE_OP_SAMPLES` says.
"""

import os
import random

import pytest

torch = pytest.importorskip("torch")

from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map

import sluice.torch as st
from sluice import Error
from sluice.torch._partition import Partition

pytestmark = pytest.mark.full

OPS = {
    "block_diag": st.block_diag,
    "tril": st.tril,
    "triu": st.triu,
    "linalg.matrix_rank": st.matrix_rank,
    "linalg.vector_norm": st.vector_norm,
    **{
        f"nn.functional.{name}": getattr(st, name)
        for name in "embedding embedding_bag group_norm instance_norm layer_norm normalize pad "
        "rms_norm".split()
    },
}


def infos_of(name):
    from torch.testing._internal.common_methods_invocations import op_db

    return [info for info in op_db if info.name == name]


def caller_for(name):
    """The samples of a lookup have the table first."""
    if "embedding" in name:
        return lambda table, ids, *more, **settings: OPS[name](ids, table, *more, **settings)
    return OPS[name]


def outcome(function, sample):
    def fresh(value):
        if not isinstance(value, torch.Tensor):
            return value
        return value.detach().clone().requires_grad_(value.requires_grad)

    arguments, settings = tree_map(fresh, ((sample.input, *sample.args), sample.kwargs))
    leaves = [x for x in tree_leaves((arguments, settings)) if getattr(x, "requires_grad", False)]
    y = function(*arguments, **settings)
    if not y.requires_grad:
        return y, []
    grad = torch.linspace(-1, 2, y.numel()).reshape(y.shape).to(y.dtype)
    grads = torch.autograd.grad(y, leaves, grad, materialize_grads=True)
    return y, [each.to_dense() for each in grads]


def drop_differences(name, sample):
    """Sluice must refuse what docs/pytorch.md lists. The sample then runs without that."""
    allowed = {key: None for key in ("running_mean", "running_var") if key in sample.kwargs}
    if sample.kwargs.get("eps", 0) and sample.kwargs["eps"] < 0:
        allowed["eps"] = -sample.kwargs["eps"]
    if any(sample.kwargs[key] is not None for key in allowed):
        with pytest.raises(Error, match=r"running statistics|eps to be 0 or more"):
            outcome(caller_for(name), sample)
    sample.kwargs |= allowed


@pytest.mark.parametrize("name", OPS)
def test_samples(name):
    faults, count = [], 0
    for info in infos_of(name):
        for sample in info.sample_inputs(
            "cpu", torch.float64, requires_grad=info.supports_autograd
        ):
            count += 1
            drop_differences(name, sample)
            try:
                expected = outcome(info.op, sample)
                assert_close(outcome(caller_for(name), sample), expected, equal_nan=True)
            except (AssertionError, Error, TypeError) as error:
                faults.append(f"{sample.summary()[:400]}\n  {str(error)[:300]}")
    assert count and not faults, "\n".join(faults)


@pytest.mark.parametrize("name", OPS)
def test_error_inputs(name):
    cases = [
        x for info in infos_of(name) if info.error_inputs_func for x in info.error_inputs("cpu")
    ]
    if not cases:
        pytest.skip("PyTorch has no error inputs for it")
    accepted = []
    for sample in (case.sample_input for case in cases):
        try:
            caller_for(name)(sample.input, *sample.args, **sample.kwargs)
            accepted.append(sample.summary())
        except (Error, TypeError):
            pass
    assert not accepted, "\n".join(accepted)


THROUGH_THE_BACKEND = [
    *(name for name in OPS if name != "linalg.matrix_rank"),
    *"""abs add amax amin bitwise_and bitwise_not cat clone constant_pad_nd
    cos div eq erf exp expand expand_as flatten full_like ge log log1p logical_and logical_not lt
    masked_fill maximum mean minimum mul neg ones_like permute prod reciprocal reshape rsqrt
    rsub sigmoid sin softmax sqrt square squeeze sub sum tanh transpose unflatten unsqueeze view
    where zeros_like nn.functional.gelu nn.functional.leaky_relu nn.functional.relu
    nn.functional.silu nn.functional.softmin
    addmm baddbmm bmm matmul mm mv stack t nn.functional.linear
    nn.functional.scaled_dot_product_attention""".split(),
]
SAMPLES_OF_EACH = int(os.environ.get("SLUICE_OP_SAMPLES", 4))


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", THROUGH_THE_BACKEND)
def test_samples_through_the_backend(name, dynamic, monkeypatch):
    """It takes all that it can, and leaves the rest to PyTorch."""
    monkeypatch.setattr(Partition, "_find_slowness", lambda *_: None)
    faults, reports, infos = [], [], infos_of(name)
    for info in (each for each in infos if each.variant_test_name != "complex"):
        dtype = torch.float64 if torch.float64 in info.supported_dtypes("cpu") else torch.int64
        has_gradients = info.supports_autograd and dtype.is_floating_point
        samples = list(info.sample_inputs("cpu", dtype, requires_grad=has_gradients))
        for sample in random.Random(dynamic).sample(samples, min(len(samples), SAMPLES_OF_EACH)):
            torch.compiler.reset()

            # With these copies, even a view is inside a region.
            def function(first, *args, op=info.op, **kwargs):
                return op(tree_map(torch.clone, first), *args, **kwargs).clone()

            options = {"report": reports.append}
            compiled = torch.compile(function, backend=st.backend, dynamic=dynamic, options=options)
            try:
                assert_close(outcome(compiled, sample), outcome(function, sample), equal_nan=True)
            except (AssertionError, RuntimeError) as error:
                faults.append(f"{sample.summary()[:400]}\n  {str(error)[:300]}")
    assert not faults, "\n".join(faults)
    reasons = [{each.reason for each in report.left} for report in reports]
    assert any(
        each <= {"it reads no tensor", "there is nothing to fuse it with"} for each in reasons
    )

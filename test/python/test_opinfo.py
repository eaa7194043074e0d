"""PyTorch's own operator samples, read from the installed package, through `sluice.torch`."""

import pytest

torch = pytest.importorskip("torch")

from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map

import sluice.torch as st
from sluice import Error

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

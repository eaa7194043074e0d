import numpy as np
import pytest

from gradients import check_gradients
from harness import (
    FLOATS,
    INTEGERS,
    CallError,
    Near,
    f32,
    f64,
    function_text,
    random,
    random_ids,
    sluice,
)

BOTH = """%y = sluice.scaled_embedding %table1[%i1] times %alpha1 plus %table2[%i2] times %alpha2
    : ($table1, $i1, $alpha1, $table2, $i2, $alpha2) -> $y"""


def operands(dtype, id_type, alphas, width=37):
    height = min(np.iinfo(id_type).max + 1, 300)
    return {
        "table1": random((height, width), dtype),
        "i1": random_ids(20, height, id_type),
        "alpha1": alphas[0],
        "table2": random((9, width), dtype, 1),
        "i2": random_ids(20, 9, id_type),
        "alpha2": alphas[1],
    }


def forward(table1, i1, alpha1, table2, i2, alpha2):
    return f64.type(alpha1) * table1.astype(f64)[i1] + f64.type(alpha2) * table2.astype(f64)[i2]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats(target, dtype):
    inputs = operands(dtype, np.int64, np.array([1.7, -0.3], f32))
    target.check(BOTH, inputs, {"y": Near(forward(**inputs), dtype)})


@pytest.mark.parametrize(
    ("dtype", "id_type"), list(zip(INTEGERS, reversed(INTEGERS), strict=True)), ids=str
)
def test_integers_wrap_and_ids_have_any_type(tuned, dtype, id_type):
    inputs = operands(dtype, id_type, np.array([-3, 77], np.int32))
    first, second = np.array([-3, 77]).astype(dtype)
    expected = first * inputs["table1"][inputs["i1"]] + second * inputs["table2"][inputs["i2"]]
    tuned.check(BOTH, inputs, {"y": expected})


def test_one_table_and_a_factor_of_zero(target):
    inputs = {
        "table": np.array([[np.inf, 2]], f32),
        "ids": np.zeros((2, 1), np.uint8),
        "alpha": f32.type(0),
    }
    body = "%y = sluice.scaled_embedding %table[%ids] times %alpha : ($table, $ids, f32) -> $y"
    target.check(body, inputs, {"y": Near([[[np.nan, 0]]] * 2, f32)})


def test_it_is_one_kernel():
    inputs = operands(f32, np.uint16, np.ones(2, f32))
    text = function_text("f", BOTH, inputs, {"y": np.zeros((20, 37), f32)}, dynamic=True)
    assert "kernels: 1, temporaries: 0" in sluice("check", "-", input=text).stdout


@pytest.mark.parametrize(("id_type", "shown"), [(np.uint8, 200), (np.int8, -56)])
def test_a_bad_id(target, id_type, shown):
    inputs = operands(f32, id_type, np.ones(2, f32))
    inputs["i2"][7] = shown
    function = target.function(BOTH, inputs, {"y": np.zeros((20, 37), f32)})
    with pytest.raises(CallError, match=rf"i2\[7\] is {shown}, but 'table2' has 9 rows"):
        function(*inputs.values())


@pytest.mark.slow_on_cuda
def test_gradients_by_differences(target):
    inputs = operands(f64, np.uint8, np.array([1.7, -0.3]), width=2)
    check_gradients(target, BOTH, inputs, forward)

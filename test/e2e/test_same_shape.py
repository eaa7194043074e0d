import itertools

import numpy as np
import pytest

from harness import ROOT, f32, sluice
from test_ahead_of_time import STRICT, output_of

EXAMPLE = ROOT / "examples/same_shape.mlir"
ENCODING = ", #sparse_tensor.encoding<{map = (i, j) -> (%s)}>"
FORMATS = {
    "dense": "",
    "coo": ENCODING % "i : compressed(nonunique), j : singleton",
    "csr": ENCODING % "i : dense, j : compressed",
}


def graph(name, lhs, rhs):
    return f"""func.func @{name}(%x: tensor<{lhs}>, %y: tensor<{rhs}>) -> i1 {{
        %same = sluice.is_same_shape %x, %y : tensor<{lhs}>, tensor<{rhs}>
        return %same : i1 }}\n"""


def test_all_nine_pairs(target):
    pairs = itertools.product(FORMATS.items(), repeat=2)
    text = "".join(
        graph(a + b, f"?x?xf32{one}", f"?x?xi8{other}") for (a, one), (b, other) in pairs
    )
    functions = target.compile(text)
    assert len(functions) == 9
    for function in functions.values():
        for shape, same in (((2, 3), True), ((3, 2), False), ((2, 0), False)):
            assert function(np.zeros((2, 3), f32), np.zeros(shape, np.int8)) == [same]


@pytest.mark.parametrize(
    ("lhs", "rhs", "same"), [((), (), True), ((), (1,), False), ((2, 3), (2, 3), True)], ids=str
)
def test_static_shapes(target, lhs, rhs, same):
    types = ("".join(f"{extent}x" for extent in shape) + "f32" for shape in (lhs, rhs))
    assert target.compile(graph("f", *types))["f"](np.zeros(lhs, f32), np.zeros(rhs, f32)) == [same]


def test_the_command_takes_a_shape():
    for shape, answer in (("1x2", "true"), ("9000000000x2", "false"), ("[[0,0]]", "true")):
        printed = sluice(
            "run", EXAMPLE, "--input", "x=[[1,2]]", "--input", f"sparse={shape}"
        ).stdout
        assert printed == f"same: bool[]\n{answer}\n"


CALLER = """#include "same_shape.h"

int main(void) {
  const int64_t wide[] = {2, 3}, tall[] = {3, 2};
  float values[6] = {0};
  uint8_t same = 2;
  DLTensor x = sluice_tensor(values, kDLFloat, 32, 2, wide);
  DLTensor answer = sluice_tensor(&same, SLUICE_DL_BOOL, 8, 0, NULL);
  SluiceSparseTensor sparse = {SLUICE_CSR, 2, NULL, NULL, NULL, NULL};
  sparse.shape = wide;
  if (same_shape_run(NULL, &x, &sparse, &answer) != SLUICE_OK || same != 1)
    return 1;
  sparse.shape = tall;
  if (same_shape_run(NULL, &x, &sparse, &answer) != SLUICE_OK || same != 0)
    return 2;
  sparse.rank = 1;
  if (same_shape_run(NULL, &x, &sparse, &answer) != SLUICE_BAD_SHAPE)
    return 3;
  return same_shape_run(NULL, &x, NULL, &answer) != SLUICE_INVALID_ARGUMENT;
}
"""


def test_from_c_with_a_description(tmp_path):
    sluice("compile", EXAMPLE, "-o", tmp_path)
    (tmp_path / "main.c").write_text(CALLER)
    output_of("cc", "-std=c99", *STRICT, "main.c", "libsame_shape.a", "-pthread", cwd=tmp_path)
    assert output_of(tmp_path / "a.out") == ""

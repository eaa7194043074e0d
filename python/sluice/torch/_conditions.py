"""The sizes for which a traced program does what its module does."""

from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.functions import Min

from ._steps import aten, example_of


def is_pytorchs(path: str) -> bool:
    return Path(path).is_relative_to(Path(torch.__file__).parent)


def _branches_taken(program: ExportedProgram) -> list[Any]:
    """Those in PyTorch's own code only choose between ways to the same result."""
    examples = tree_leaves(
        [example_of(each) for each in program.graph.find_nodes(op="placeholder")]
    )
    extents = (n for each in examples if isinstance(each, torch.Tensor) for n in each.shape)
    shapes = next((each.node.shape_env for each in extents if isinstance(each, torch.SymInt)), None)
    if shapes is None:
        return []
    found = []
    for guard in shapes.guards:
        condition = guard.expr
        # A slice of a table of positions must be as long as the input.
        if (
            condition.is_Equality
            and isinstance(condition.rhs, Min)
            and condition.lhs in condition.rhs.args
        ):
            found += [
                shapes.simplify(condition.lhs) <= x for x in condition.rhs.args if x.is_Integer
            ]
        elif not is_pytorchs(getattr(guard.sloc.framework_loc, "filename", "")):
            found.append(shapes.simplify(condition))
    return found


def find_conditions(program: ExportedProgram) -> list[Any]:
    """As SymPy expressions."""
    conditions = _branches_taken(program)
    for symbol, bounds in program.range_constraints.items():
        # As in PyTorch, a least size of 2 stands for any size.
        conditions += [symbol >= bounds.lower] if bounds.lower > 2 else []
        conditions += [symbol <= bounds.upper] if bounds.upper < 2**53 else []
    for node in program.graph.find_nodes(op="call_function", target=aten._assert_scalar.default):
        conditions += [example_of(each).node.expr for each in node.all_input_nodes]
    return list(dict.fromkeys(conditions))

"""The peers that run a workload in a form of their own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from contenders import Runner


@dataclass
class Entrant:
    # For the first set of inputs, in the form that PyTorch gives them.
    results: Sequence[Tensor]
    run: Runner


def own_form(forms: dict[Any, Callable[..., Any]], recipe: Any) -> Any:
    """A peer's function for the recipe's, called with the same arguments. None if it has none."""
    form = forms.get(recipe.func)
    return form(*recipe.args, **recipe.keywords) if form else None

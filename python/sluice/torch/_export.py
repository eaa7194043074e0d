"""`sluice.torch.export`: a module as one compiled call."""

import copy
import inspect
import sys
import warnings
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only

from .._compiler import BAD_ID_POLICIES, compile_source
from .._models import Model, Recipe, Stored, WeightFormat, Weights, serving_flags
from .._native import Error
from .._types import dtype_named, one_of
from ._batches import find_features
from ._collection import Collection
from ._functions import embedding_bag


def _is_keyed(given: Any) -> bool:
    return hasattr(given, "stride_per_key")


class _Keyed(NamedTuple):
    """A `KeyedJaggedTensor` among the inputs. The model takes its tensors, with offsets."""

    kind: type
    keys: list[str]
    is_weighted: bool

    def take_apart(self, given: Any) -> dict[str, Tensor]:
        if given.keys() != self.keys:
            given = given.permute(find_features(self.keys, given.keys(), "the input"))
        if given.variable_stride_per_key():
            raise Error("an exported model takes no batch whose features differ in their samples")
        weights = {"weights": given.weights()} if self.is_weighted else {}
        return {"values": given.values(), "offsets": given.offsets(), **weights}


class _Inputs:
    """How the arguments of the module's `forward` become the model's flat inputs."""

    def __init__(self, module: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        parameters = inspect.signature(module.forward).parameters.values()
        self._names = [x.name for x in parameters if x.kind == x.POSITIONAL_OR_KEYWORD]
        given = self._by_name(args, kwargs)
        self._keyed = {
            name: _Keyed(type(x), list(x.keys()), x.weights_or_none() is not None)
            for name, x in given.items()
            if _is_keyed(x)
        }
        self.example = self._take_apart(given)
        self._leaves, self._structure = tree_flatten(self.example)
        self._leaves = [Tensor if isinstance(each, Tensor) else each for each in self._leaves]
        self.are_flat = all(isinstance(each, Tensor) for each in given.values())

    def _by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Any, Any]:
        return dict(zip(chain(self._names, range(len(args))), args, strict=False)) | dict(kwargs)

    def _take_apart(self, given: dict[Any, Any]) -> dict[Any, Any]:
        return given | {name: x.take_apart(given[name]) for name, x in self._keyed.items()}

    def put_together(self, module: nn.Module, args: Any, kwargs: Any) -> tuple[Any, Any]:
        """A hook for the module, while it is traced."""
        given = self._by_name(args, kwargs)
        given |= {name: x.kind(x.keys, **given[name]) for name, x in self._keyed.items()}
        return tuple(given.values())[: len(args)], {name: given[name] for name in kwargs}

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        try:
            leaves = self._structure.flatten_up_to(self._take_apart(self._by_name(args, kwargs)))
        except (AttributeError, KeyError, ValueError) as error:
            names = ", ".join(map(str, self.example))
            raise Error(
                f"expects the inputs {names}, in the form of the examples: {error!s:.300}"
            ) from None
        for leaf, own in zip(leaves, self._leaves, strict=True):
            if own is not Tensor and (isinstance(leaf, Tensor) or leaf != own):
                raise Error(
                    f"the model was exported for the argument {own!r:.60}, not {leaf!r:.60}"
                )
        return [leaf for leaf, own in zip(leaves, self._leaves, strict=True) if own is Tensor]


class _NestedModel(Model):
    """Takes lists, dictionaries and TorchRec's batches where the module did."""

    arguments: _Inputs

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*self.arguments.flatten(args, kwargs))


class _OwnBags(torch.overrides.TorchFunctionMode):
    """PyTorch's function would flatten a matrix of ids, and hide that each row is a sample's."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        own = embedding_bag if function is nn.functional.embedding_bag else function
        return own(*args, **(kwargs or {}))


def _check_examples(args: object, kwargs: object) -> None:
    if isinstance(args, Mapping):
        raise Error("to give the example inputs by name, pass them as kwargs=")
    if not isinstance(kwargs, Mapping | None):
        raise Error("give several example inputs as one tuple, as in export(module, (ids, mask))")
    if any(isinstance(each, np.ndarray) for each in tree_leaves([args, dict(kwargs or {})])):
        raise Error("the example inputs must be PyTorch's tensors, but one is a NumPy array")


def _prepare(module: nn.Module) -> nn.Module:
    """A copy that shares the module's tensors, with TorchRec's collections swapped."""
    tensors = chain(module.parameters(), module.buffers())
    own = copy.deepcopy(module, {id(each): each for each in tensors})
    for each in own.modules():
        if isinstance(each, Collection):
            # `torch.export` wants every parameter to be saved.
            each._non_persistent_buffers_set.clear()
    if "torchrec" in sys.modules:
        from ..torchrec._swap import swap_collections

        swap_collections(own, None)
    return own


def _name_keywords(module: nn.Module, count: int, keywords: Sequence[str]) -> None:
    """`torch.export` cannot leave the sizes open of what goes into `**kwargs`."""
    forward, signature = module.forward, inspect.signature(module.forward)
    if all(each in signature.parameters for each in keywords):
        return
    names = [*(f"input_{number}" for number in range(count)), *keywords]
    own = [x.name for x in signature.parameters.values() if x.kind == x.POSITIONAL_OR_KEYWORD]
    names[: min(count, len(own))] = own[:count]

    def named(*args: Any, **kwargs: Any) -> Any:
        return forward(*args, **kwargs)

    parameters = [inspect.Parameter(x, inspect.Parameter.POSITIONAL_OR_KEYWORD) for x in names]
    named.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    module.forward = named


def _open_axes(example: Any) -> Any:
    """An extent of 1 is likely to be broadcast, unless the whole example is one sample."""
    shapes = torch.export.ShapesCollection()
    tensors = [each for each in tree_leaves(example) if isinstance(each, Tensor) and each.dim()]
    is_one_sample = all(len(each) == 1 for each in tensors)
    for tensor in tensors:
        # PyTorch cannot trace most ops along an open axis that is empty.
        if 0 in tensor.shape[:2]:
            raise Error(
                f"an example input of shape {list(tensor.shape)} is empty; give one with elements"
            )
        axes = [k for k, n in enumerate(tensor.shape[:2]) if n != 1 or (k == 0 and is_one_sample)]
        shapes[tensor] = dict.fromkeys(axes, torch.export.Dim.AUTO)
    return shapes


def _stored(tensor: Tensor) -> Stored:
    data = tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data
    kind = {"i1": "BOOL"}.get(
        name := dtype_named(tensor.dtype).text, name.upper().replace("UI", "U")
    )
    return Stored(kind, list(tensor.shape), data)


def export(
    module: nn.Module,
    args: Sequence[Any] | Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    strict: bool = False,
    bad_ids: str = "error",
    padding: str | None = None,
    weights: WeightFormat = "float",
) -> Model:
    """Compiles a module for the CPU, with a copy of its weights. See `torch.export.export`.

    Without `dynamic_shapes`, the first two axes of each input stay open if the module allows
    that. But an extent of 1 is fixed, unless it is the first of every input. `padding` and
    `weights` are as in `sluice.compile`.
    """
    # They import SymPy, which users of the functions alone need not wait for.
    from torch.fx.experimental import _config as shapes_config

    from ._conditions import find_split_conditions
    from ._decompositions import decompositions
    from ._model_ops import add_fbgemm_lowerings
    from ._model_translation import ModelTranslation

    if not isinstance(module, nn.Module):
        raise Error(f"expects a torch.nn.Module, but got a {type(module).__name__}")
    _check_examples(args, kwargs)
    skips = one_of("bad_ids", bad_ids, BAD_ID_POLICIES) == "skip"
    flags = serving_flags(padding, weights)
    add_fbgemm_lowerings()
    args = (args,) if isinstance(args, Tensor) else tuple(args)
    module = _prepare(getattr(module, "_orig_mod", module))
    inputs = _Inputs(module, args, kwargs or {})
    _name_keywords(module, len(args), list(kwargs or {}))
    module.register_forward_pre_hook(inputs.put_together, with_kwargs=True, prepend=True)
    # One tensor that is given twice would be traced as one input.
    example = list(tree_map_only(Tensor, torch.clone, inputs.example).items())
    # An example of one sample would otherwise fix the batch at that.
    any_batch = shapes_config.patch(backed_size_oblivious=True)
    with torch.no_grad(), _OwnBags(), any_batch, warnings.catch_warnings():
        # PyTorch warns about its own use of this class.
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)
        traced = torch.export.export(
            module,
            tuple(each for _, each in example[: len(args)]),
            dict(example[len(args) :]),
            dynamic_shapes=_open_axes(example) if dynamic_shapes is None else dynamic_shapes,
            strict=strict,
        )
        program = traced.run_decompositions(decompositions())
    translation = ModelTranslation(program, find_split_conditions(traced), module.training)
    graph = translation.graph
    flags += ["--bad-ids=skip"] if skips or graph.skips_bad_ids else []
    kernels = compile_source(graph.source("model"), "model", flags)
    stored = Weights.in_memory({name: _stored(x) for name, x in translation.weights.items()})
    if inputs.are_flat:
        return Model(kernels, stored, Recipe(graph.source, flags))
    model = _NestedModel(kernels, stored, Recipe(graph.source, flags))
    model.arguments = inputs
    return model

"""Graphs and inputs for the tests of many tables."""

import numpy as np


def feature_major(heights, samples, longest=5, seed=0, dtype=np.int64):
    """Ragged bags, some of them empty."""
    generator = np.random.default_rng(seed)
    lengths = generator.integers(longest + 1, size=(len(heights), samples))
    ids = [generator.integers(h, size=n) for h, n in zip(heights, lengths.sum(1), strict=True)]
    return np.concatenate(ids).astype(dtype), np.append(0, lengths.cumsum()).astype(dtype)


def named(prefix, arrays):
    return {f"{prefix}{number}": each for number, each in enumerate(arrays)}


def values(names):
    return ", ".join(f"%{name}" for name in names)


def types(names):
    return ", ".join(f"${name}" for name in names)


def head(modes, tables, inputs):
    """The text that a collection and its update start with, and the operands that it names."""
    extras = [name for name in ("offsets", "weights") if name in inputs]
    words = "".join(f" {name} %{name}" for name in extras)
    return f"{', '.join(modes)} {values(tables)}[%ids]{words}", [*tables, "ids", *extras]


def attributes(feature_tables=None, **settings):
    entries = [key if value is True else f"{key} = {value}" for key, value in settings.items()]
    if feature_tables:
        entries.append(f"feature_tables = array<i64: {', '.join(map(str, feature_tables))}>")
    return "{" + ", ".join(entries) + "}"


def collection(modes, tables, inputs, **settings):
    text, operands = head(modes, tables, inputs)
    return (
        f"%y = sluice.embedding_bag_collection {text} {attributes(**settings)}"
        f" : ({types(operands)}) -> $y\n"
    )


def update(optimizer, modes, tables, states, inputs, **settings):
    text, operands = head(modes, tables, inputs)
    text += f" by {optimizer}" + f" states {values(states)}" * bool(states)
    updated, step = [*tables, *states], "rate %rate"
    step += " betas %beta1, %beta2" * ("beta1" in inputs) + " seeds %seeds" * ("seeds" in inputs)
    numbers = [name for name in ("beta1", "beta2", "seeds") if name in inputs]
    return (
        f"{values('new_' + name for name in updated)} = sluice.update_tables {text} grad %grad"
        f" {step} {attributes(**settings)}"
        f" : ({types([*operands, *states, 'grad', 'rate', *numbers])}) -> ({types(updated)})\n"
    )

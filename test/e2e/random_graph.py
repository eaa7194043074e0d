"""A random valid graph, with its values by the f64 reference.

Its structure follows from a list of small numbers for each step. So it can be built again with
disturbed values, which shows how far rounding may move each result, or from smaller numbers, which
shrinks it.
"""

import math

import ml_dtypes
import numpy as np

import random_steps
from harness import FLOATS, bf16, f16, f32, f64, random, type_of

TYPES = [f64, f64, f32, f32, bf16, f16, np.dtype(np.int8), np.dtype(np.int64), np.dtype(bool)]
EXTENTS = [*[1, 2, 3, 4, 6, 9, 20] * 4, 0, 8, 16, 33, 70, 131]
MAX_ELEMENTS = 3000
# A few graphs have a long axis, for threads and cut rows, or are too large for the cache.
LONG_BYTES, HUGE_BYTES = 1 << 18, 9 << 20
FIRST_BYTES = [*[0] * 239, *[LONG_BYTES] * 10, HUGE_BYTES]


def random_choices(seed):
    """The first list is for the graph as a whole, and each other for a step."""
    generator = np.random.default_rng(seed)
    return generator.integers(10**6, size=(generator.integers(3, 9), 32)).tolist()


class RandomGraph:
    def __init__(self, choices, noise=None, shift=0.0):
        """`noise` seeds an error in every op. `shift` moves the first input along `direction`."""
        self.choices = choices
        self.noise = None if noise is None else np.random.default_rng(noise)
        self.inputs, self.values, self.lines, self.argument_types = {}, {}, [], {}
        self.in_out, self.results, self.updated = [], {}, None
        self.numbers = iter(choices[0])
        self.dtype = self.pick(TYPES)
        self.has_gradient = self.dtype == f64 and self.between(0, 2) > 0
        self.dynamic = self.chance(2)
        self.gap, self.threads = self.pick([0, 0, 1, 3]), self.between(1, 3)
        self.oddity = self.pick(["", "", "", "large means", "non-finite"]) * (not self.has_gradient)
        shape, wanted_bytes = self.sizes(self.between(1, 4)), self.pick(FIRST_BYTES)
        self.is_huge = wanted_bytes == HUGE_BYTES
        self.max_elements = max(MAX_ELEMENTS, 2 * wanted_bytes // self.dtype.itemsize)
        if wanted_bytes and all(shape):
            axis = self.pick([-1, -1, 0, self.between(0, len(shape) - 1)])
            shape[axis] = 1
            shape[axis] = wanted_bytes // self.dtype.itemsize // math.prod(shape) + self.between(
                1, 9
            )
        self.first = self.input(shape, name="wrt" * self.has_gradient)
        self.direction = random(self.values[self.first].shape, f64, 2)
        if shift:
            self.values[self.first] = self.values[self.first] + shift * self.direction

        steps = random_steps.ALL if self.dtype in FLOATS else random_steps.MOVES
        kept = []
        for numbers in choices[1 : 4 if self.is_huge else None]:
            self.numbers = iter(numbers)
            step, is_kept, before = self.pick(steps), self.chance(4), len(self.values)
            name = list(self.values)[-min(self.pick([1, 1, 1, 2, 3, 5]), len(self.values))]
            if self.values[name].size < self.max_elements and self.values[name].ndim < 6:
                with np.errstate(all="ignore"):
                    step(self, name, self.values[name])
            kept += list(self.values)[before:][-1:] * is_kept
        computed = [name for name in self.values if name not in self.inputs]
        wanted = [name for name in computed if name in kept or name == computed[-1]]
        self.outputs = {name: self.values[name] for name in wanted} | self.results

    def between(self, lowest, highest):
        return lowest + next(self.numbers, 0) % (highest - lowest + 1)

    def chance(self, one_in):
        return self.between(1, one_in) == one_in

    def pick(self, choices):
        return choices[self.between(0, len(choices) - 1)]

    def sizes(self, rank):
        sizes = [self.pick(EXTENTS) for _ in range(rank)]
        while np.prod(sizes) >= MAX_ELEMENTS:
            sizes[sizes.index(max(sizes[:-1]))] //= 2
        return sizes

    def has_room_for(self, elements):
        return elements < max(100 * MAX_ELEMENTS, 2 * self.max_elements)

    def type(self, value):
        return type_of(self.values[value] if isinstance(value, str) else value, self.dynamic)

    def types(self, *names):
        return ", ".join(self.type(self.values.get(x, self.inputs.get(x))) for x in names if x)

    def generator(self):
        return np.random.default_rng([len(self.inputs), *self.choices[0][-1:]])

    def argument(self, data, name=""):
        """An input that no later step reads. Some of its `?` sizes are known after all."""
        name = name or f"in{len(self.inputs)}"
        known = self.generator().random(np.ndim(data)) < 0.3
        self.inputs[name] = data = np.asarray(data)
        kind = self.type(data)
        for extent, is_known in zip(data.shape, known, strict=True):
            kind = kind.replace("?", str(extent) if is_known else "*", 1)
        self.argument_types[name] = kind.replace("*", "?")
        return name

    def input(self, shape, name=""):
        data = random(shape, self.dtype, int(self.generator().integers(2**31)))
        if self.dtype in FLOATS and self.oddity == "large means":
            data = np.asarray(data + (30 if self.dtype.itemsize == 2 else 1e4)).astype(self.dtype)
        if self.dtype in FLOATS and self.oddity == "non-finite" and data.size:
            data.flat[self.generator().integers(data.size, size=2)] = self.generator().choice(
                [np.nan, np.inf, -np.inf], 2
            )
        name = self.argument(data, name)
        self.values[name] = self.inputs[name]
        return name

    def like(self, shape):
        """A value of this shape: mostly an earlier one, if there is one."""
        matches = [name for name, value in self.values.items() if value.shape == tuple(shape)]
        return self.pick(matches) if matches and not self.chance(4) else self.input(shape)

    def rounded(self, value, scale, dtype=None):
        """With noise, as an op that rounds once, and has an error of its own at this scale."""
        dtype = dtype or self.dtype
        value = np.array(value, f64, order="C")
        if self.noise:
            inner = 4 * np.finfo(f64 if dtype == f64 else f32).eps * random_steps.largest(scale)
            error = inner + float(ml_dtypes.finfo(dtype).eps) * np.abs(value)
            moved = value + self.noise.choice([-1, 1], value.shape) * error
            value = np.where(np.isfinite(value), moved, value)
        return value.astype(dtype)

    def next_name(self):
        return f"v{len(self.lines)}"

    def emit(self, text, value, scale=None):
        """`{}` in `text` stands for the result's type. With no `scale`, the op is exact."""
        name = self.next_name()
        exact = np.array(value, self.dtype, order="C")
        self.values[name] = exact if scale is None else self.rounded(value, scale)
        self.lines.append(f"%{name} = {text.replace('{}', self.type(name))}")
        return name

    def emit_static(self, text, value):
        """For ops that spell out their sizes."""
        name, kind = self.next_name(), type_of(np.asarray(value))
        self.lines.append(f"%{name} = {text.replace('{}', kind)}")
        return self.emit(f"tensor.cast %{name} : {kind} to {{}}", value)

    def emit_result(self, text, value):
        """A result of any type, which no later step reads."""
        name = self.next_name()
        self.results[name] = np.asarray(value)
        self.lines.append(f"%{name} = {text.replace('{}', self.type(self.results[name]))}")

    def text(self, function_name):
        parameters, casts = [], []
        for name, kind in self.argument_types.items():
            own = self.type(self.inputs[name])
            if name in self.in_out or kind == own:
                parameters.append(f"%{name}: {own}" + " {sluice.inout}" * (name in self.in_out))
            else:
                parameters.append(f'%{name}_: {kind} {{sluice.name = "{name}"}}')
                casts.append(f"%{name} = tensor.cast %{name}_ : {kind} to {own}")
        types = ", ".join(map(self.type, self.outputs.values()))
        exit_line = f"return %{', %'.join(self.outputs)} : {types}"
        body = "".join(f"  {line}\n" for line in (*casts, *self.lines, exit_line))
        return f"func.func @{function_name}({', '.join(parameters)}) -> ({types}) {{\n{body}}}\n"

"""Seeded random graphs of every op, with their values. f64 keeps the rounding out of the way."""

import numpy as np

import reference
from harness import f64, type_of


class RandomGraph:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.dynamic = bool(seed % 2)
        self.inputs, self.values, self.lines = {}, {}, []
        self.input(self.sizes(self.between(1, 3)))
        steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        wanted = self.between(2, 8)
        while len(self.lines) < wanted:
            name = self.pick(list(self.values)[-self.between(1, 4) :])
            if self.values[name].size < 5000 and self.values[name].ndim < 5:
                self.pick(steps)(name, self.values[name])
            else:
                wanted -= 1
        computed = [name for name in self.values if name not in self.inputs]
        kept = [name for name in computed[:-1] if self.random.random() < 0.25] + computed[-1:]
        self.outputs = {name: self.values[name] for name in kept}

    def between(self, lowest, highest):
        return int(self.random.integers(lowest, highest + 1))

    def pick(self, choices):
        return choices[self.between(0, len(choices) - 1)]

    def sizes(self, rank):
        return [self.pick([0, *[1, 2, 3, 4, 6, 9, 20] * 5]) for _ in range(rank)]

    def type(self, value):
        return type_of(self.values[value] if isinstance(value, str) else value, self.dynamic)

    def input(self, shape, data=None):
        name = f"in{len(self.inputs)}"
        self.inputs[name] = np.asarray(self.random.standard_normal(shape) if data is None else data)
        if data is None:
            self.values[name] = self.inputs[name]
        return name

    def like(self, shape):
        """A value of this shape: an earlier one, if there is one."""
        matches = [name for name, value in self.values.items() if value.shape == tuple(shape)]
        return self.pick(matches) if matches and self.between(0, 3) else self.input(shape)

    def emit(self, text, value):
        """`{}` in `text` stands for the result's type."""
        name = f"v{len(self.lines)}"
        self.values[name] = value = np.array(value, f64, order="C")
        self.lines.append(f"%{name} = {text.replace('{}', self.type(value))}")
        return name

    def emit_static(self, text, value):
        """For ops that spell out their sizes."""
        self.lines.append(f"%s{len(self.lines)} = {text.replace('{}', type_of(np.asarray(value)))}")
        self.emit(
            f"tensor.cast %s{len(self.lines) - 1} : {type_of(np.asarray(value))} to {{}}", value
        )

    def add_unary(self, name, x):
        op, function = self.pick([("arith.negf", np.negative), ("math.absf", np.abs)])
        self.emit(f"{op} %{name} : {{}}", function(x))

    def add_binary(self, name, x):
        other = self.like(x.shape)
        op, function = self.pick(
            [("addf", np.add), ("subf", np.subtract), ("maximumf", np.maximum)]
        )
        self.emit(f"arith.{op} %{name}, %{other} : {{}}", function(x, self.values[other]))

    def add_broadcast(self, name, x):
        axis = self.between(0, x.ndim)
        y = np.repeat(np.expand_dims(x, axis), self.between(1, 3), axis)
        operands = f"ins(%{name} : {self.type(x)}) outs(%{self.like(y.shape)} : {{}})"
        self.emit(f"linalg.broadcast {operands} dimensions = [{axis}]", y)

    def add_transpose(self, name, x):
        order = self.random.permutation(x.ndim).tolist()
        if order:
            y = x.transpose(order)
            operands = f"ins(%{name} : {self.type(x)}) outs(%{self.like(y.shape)} : {{}})"
            self.emit(f"linalg.transpose {operands} permutation = {order}", y)

    def add_reduce(self, name, x):
        if x.ndim:
            axis = self.between(0, x.ndim - 1)
            start = self.like(x.sum(axis).shape)
            operands = f"ins(%{name} : {self.type(x)}) outs(%{start} : {{}})"
            y = x.sum(axis) + self.values[start]
            self.emit(f"linalg.reduce {{ arith.addf }} {operands} dimensions = [{axis}]", y)

    def add_pad(self, name, x):
        mode = self.pick(["constant", "reflect", "replicate", "circular"])
        low, high = (
            [self.between(-1, 2) * self.between(0, 1) if n > 2 else 0 for n in x.shape]
            for _ in "lh"
        )
        text = f"sluice.pad {mode} %{name} low {low} high {high} : {self.type(x)} -> {{}}"
        self.emit(text, reference.pad(mode, x, low, high))

    def add_mask(self, name, x):
        if x.ndim >= 2:
            op, k = self.pick(["tril", "triu"]), self.between(-2, 2)
            self.emit(f"sluice.{op} %{name} diagonal {k} : {{}}", reference.triangle(op, x, k))

    def add_block_diag(self, name, x):
        other = self.pick(list(self.values))
        if x.ndim <= 2 and self.values[other].ndim <= 2:
            types = f"({self.type(x)}, {self.type(other)}) -> {{}}"
            text = f"sluice.block_diag %{name}, %{other} : {types}"
            self.emit(text, reference.block_diag(x, self.values[other]))

    def add_norm(self, name, x):
        if not x.ndim or not x.size:
            return
        axis = self.pick([x.ndim - 1, self.between(0, x.ndim - 1)])
        scale = self.like(x.shape[axis:])
        op = self.pick(["layer_norm", "rms_norm"])
        y, *statistics = getattr(reference, op)(x, self.values[scale], axis=axis, eps=0.5)
        stem = f"v{len(self.lines)}"
        results = {f"{stem}_{n}": np.array(s) for n, s in enumerate(statistics[:2])}
        self.values |= results | {stem: y}
        self.lines.append(
            f"%{', %'.join([stem, *results])} = sluice.{op} %{name} scale %{scale} "
            f"{{axis = {axis}, eps = 0.5, statistics}} : ({self.type(x)}, {self.type(scale)}) "
            f"-> ({', '.join(map(self.type, [stem, *results]))})"
        )

    def add_lookup(self, name, x):
        if x.ndim != 2 or not len(x):
            return
        mode = self.pick(["", "sum", "mean", "max"])
        ids = self.random.integers(len(x), size=self.sizes(2 if mode else self.between(0, 2)))
        ids = np.asarray(ids)
        operands = f"%{name}[%{self.input(None, ids)}] : ({self.type(x)}, {self.type(ids)}) -> {{}}"
        if mode:
            self.emit(
                f"sluice.embedding_bag {mode} {operands}", reference.embedding_bag(mode, x, ids)
            )
        else:
            self.emit(f"sluice.embedding {operands}", reference.embedding(x, ids))

    def add_slice(self, name, x):
        if not x.ndim or not x.size:
            return
        firsts = [self.between(0, n - 1) * self.between(0, 1) for n in x.shape]
        steps = [self.pick([1, 1, 1, 2]) for _ in x.shape]
        y = x[tuple(slice(first, None, step) for first, step in zip(firsts, steps, strict=True))]
        text = (
            f"tensor.extract_slice %{name}{firsts} {list(y.shape)} {steps} : {self.type(x)} to {{}}"
        )
        self.emit_static(text, y.squeeze() if self.between(0, 1) else y)

    def add_concat(self, name, x):
        if x.ndim:
            axis, other = self.between(0, x.ndim - 1), self.like(x.shape)
            types = f"({self.type(x)}, {self.type(x)}) -> {{}}"
            text = f"tensor.concat dim({axis}) %{name}, %{other} : {types}"
            self.emit(text, np.concatenate([x, self.values[other]], axis))

    @staticmethod
    def pair_at(axis, rank):
        return (
            [[a] for a in range(axis)] + [[axis, axis + 1]] + [[a] for a in range(axis + 2, rank)]
        )

    def add_collapse(self, name, x):
        if x.ndim >= 2:
            a = self.between(0, x.ndim - 2)
            y = x.reshape(*x.shape[:a], x.shape[a] * x.shape[a + 1], *x.shape[a + 2 :])
            groups = self.pair_at(a, x.ndim)
            self.emit(f"tensor.collapse_shape %{name} {groups} : {self.type(x)} into {{}}", y)

    def add_expand(self, name, x):
        if not x.ndim or not x.size:
            return
        a = self.between(0, x.ndim - 1)
        outer = self.pick([n for n in range(1, x.shape[a] + 1) if x.shape[a] % n == 0])
        y = x.reshape(*x.shape[:a], outer, -1, *x.shape[a + 1 :])
        source = f"c{len(self.lines)}"
        self.lines.append(f"%{source} = tensor.cast %{name} : {self.type(x)} to {type_of(x)}")
        shapes = f"output_shape {list(y.shape)} : {type_of(x)} into {{}}"
        self.emit_static(f"tensor.expand_shape %{source} {self.pair_at(a, y.ndim)} {shapes}", y)


class RandomGraphWithLeaders(RandomGraph):
    """Also the ops that reduce across rows, or are made of other ops."""

    def add_norm(self, name, x):
        """Differences would see the statistics, which carry no gradient."""
        super().add_norm(name, x)
        self.values = {key: value for key, value in self.values.items() if "_" not in key}

    def add_group_norm(self, name, x):
        if x.ndim < 2 or not x.size:
            return
        last = bool(self.between(0, 1))
        channels = x.shape[-1 if last else 1]
        groups = self.pick([n for n in range(1, channels + 1) if channels % n == 0])
        scale = self.like([channels])
        text = f"sluice.group_norm %{name} scale %{scale} {{groups = {groups}, eps = 0.5"
        text += f"{', channels_last' * last}}} : ({self.type(x)}, {self.type(scale)}) -> {{}}"
        self.emit(text, reference.group_norm(x, groups, self.values[scale], None, 0.5, last)[0])

    def add_vector_norm(self, name, x):
        if axes := [axis for axis in range(x.ndim) if self.between(0, 1)]:
            keepdim = bool(self.between(0, 1))
            settings = f"axes = array<i64: {str(axes)[1:-1]}>{', keepdim' * keepdim}"
            text = f"sluice.vector_norm %{name} {{{settings}}} : {self.type(x)} -> {{}}"
            self.emit(text, reference.vector_norm(x, 2, axes, keepdim))

    def add_normalize(self, name, x):
        if x.ndim:
            axis = self.between(0, x.ndim - 1)
            text = f"sluice.normalize %{name} {{axis = {axis}, eps = 0.3}} : {{}}"
            self.emit(text, reference.normalize(x, 2, axis, 0.3))

    def add_softmax(self, name, x):
        if x.ndim >= 2 and x.shape[-2] <= x.shape[-1]:
            self.emit(f"sluice.causal_softmax %{name} : {{}}", reference.causal_softmax(x))

"""Runs in the peers' Python: reads jobs from a pickle, and writes Paddle's answers to another."""

import pickle
import sys
from pathlib import Path

import numpy as np
import paddle


def to_numpy(tensor):
    return tensor.numpy() if isinstance(tensor, paddle.Tensor) else np.array(tensor)


def answer(expression, inputs, wanted, grad):
    tensors = {k: paddle.to_tensor(x, stop_gradient=k not in wanted) for k, x in inputs.items()}
    results = eval(expression, {"paddle": paddle, "F": paddle.nn.functional, **tensors})
    results = list(results) if isinstance(results, (list, tuple)) else [results]
    found = [to_numpy(each) for each in results]
    if wanted:
        results[0].backward(paddle.to_tensor(grad))
    return found, [to_numpy(tensors[name].grad) for name in wanted]


jobs, answers = map(Path, sys.argv[1:])
answers.write_bytes(
    pickle.dumps({k: answer(*job) for k, job in pickle.loads(jobs.read_bytes()).items()})
)

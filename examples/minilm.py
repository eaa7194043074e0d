"""Embeds sentences with the whole of all-MiniLM-L6-v2, in one call, beside ONNX Runtime.

`./dev minilm` installs what this needs and starts it.
"""

import argparse
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import sluice

MODEL = "Xenova/all-MiniLM-L6-v2"
TOLERANCE, MOST_TOKENS = 1e-4, 256
SENTENCES = [
    "The miller opened the sluice, and the water rushed towards the wheel.",
    "A gate in the canal controls how much water flows to the mill.",
    "Compilers turn programs into machine code.",
    "An optimiser rewrites loops so that the program runs faster.",
    "She baked sourdough bread on Sunday morning.",
    "The loaf came out of the oven with a crisp, golden crust.",
]


def tokenize(sentences: list[str]) -> dict[str, Any]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    batch = tokenizer.encode_batch(sentences)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(x, field) for x in batch]) for name, field in fields.items()}


def milliseconds(call: Callable[[], object]) -> float:
    return 1e3 * statistics.median(timeit.repeat(call, number=1, repeat=31))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    sentences = parser.parse_args().sentences
    path, inputs = hf_hub_download(MODEL, "onnx/model.onnx"), tokenize(sentences)

    start = time.perf_counter()
    ours = partial(sluice.compile(path), **inputs)
    print(f"Compiled and opened {MODEL} in {time.perf_counter() - start:.1f} s")
    hidden, our_time = ours(), milliseconds(ours)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = sluice.get_num_threads()
    theirs = partial(onnxruntime.InferenceSession(path, options).run, None, inputs)
    difference = np.abs(hidden - theirs()[0]).max()
    if not difference <= TOLERANCE:
        sys.exit(f"The result differs from ONNX Runtime's by {difference:.1e}")
    print(f"The result {list(hidden.shape)} agrees with ONNX Runtime to {difference:.1e}")
    print(f"Sluice takes {our_time:.1f} ms, and ONNX Runtime {milliseconds(theirs):.1f} ms\n")

    embeddings = sluice.normalize((hidden * inputs["attention_mask"][..., None]).sum(1))
    similarity = embeddings @ embeddings.T - 2 * np.eye(len(sentences))
    for sentence, nearest in zip(sentences, similarity.argmax(1), strict=True):
        print(f"{sentence}\n    is nearest to: {sentences[nearest]}")


if __name__ == "__main__":
    main()

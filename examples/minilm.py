"""Runs two graphs on the real weights of all-MiniLM-L6-v2, and compares them with PyTorch.

`./dev minilm` installs what this needs and starts it.
"""

import argparse
import subprocess
import sys
import tempfile
from itertools import accumulate, chain
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from transformers import AutoModel, AutoTokenizer

EXAMPLES = Path(__file__).resolve().parent
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TOLERANCE = 1e-5
SENTENCES = [
    "The miller opened the sluice, and the water rushed towards the wheel.",
    "A gate in the canal controls how much water flows to the mill.",
    "Compilers turn programs into machine code.",
    "An optimiser rewrites loops so that the program runs faster.",
    "She baked sourdough bread on Sunday morning.",
    "The loaf came out of the oven with a crisp, golden crust.",
]


def run_graph(
    sluice: Path, name: str, ids: dict[str, torch.Tensor], weights: dict[str, str]
) -> torch.Tensor:
    """Each of `weights` is FILE:KEY, so Sluice maps the tables from the model's own file."""
    graph = EXAMPLES / f"{name}.mlir"
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--input={argument}={source}" for argument, source in weights.items()]
        for argument, tensor in ids.items():
            np.save(f"{folder}/{argument}.npy", tensor.numpy())
            flags.append(f"--input={argument}={folder}/{argument}.npy")
        subprocess.run([sluice, "run", graph, *flags, f"--output={folder}/y.npy"], check=True)
        subprocess.run([sluice, "bench", graph, *flags, "--seconds=0.4"], check=True)
        return torch.from_numpy(np.load(f"{folder}/y.npy"))


def compare(what: str, ours: torch.Tensor, theirs: torch.Tensor) -> None:
    difference = float((ours - theirs).abs().max())
    if ours.shape != theirs.shape or not difference <= TOLERANCE:
        sys.exit(f"{what} differs from PyTorch by {difference:.1e}")
    print(f"{what} {list(ours.shape)} agrees with PyTorch to {difference:.1e}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--sluice", type=Path, default=EXAMPLES.parent / "build/bin/sluice")
    options = parser.parse_args()

    local = Path(options.model) / "model.safetensors"
    file = local if local.exists() else hf_hub_download(options.model, "model.safetensors")
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    layer = AutoModel.from_pretrained(options.model).eval().requires_grad_(False).embeddings
    weights = {f"{kind}_table": f"{kind}_embeddings.weight" for kind in ("word", "position")}
    weights |= {"type_table": "token_type_embeddings.weight"}
    weights |= {"scale": "LayerNorm.weight", "bias": "LayerNorm.bias"}
    weights = {argument: f"{file}:embeddings.{key}" for argument, key in weights.items()}

    batch = tokenizer(options.sentences, padding=True, truncation=True, return_tensors="pt")
    tokens, types = batch["input_ids"], batch["token_type_ids"]
    positions = torch.arange(tokens.shape[1]).expand_as(tokens)
    ids = {"ids": tokens, "type_ids": types, "position_ids": positions}
    hidden = run_graph(options.sluice, "bert_embeddings", ids, weights)
    compare("The embedding layer", hidden, layer(input_ids=tokens, token_type_ids=types))

    words = tokenizer(options.sentences, add_special_tokens=False)["input_ids"]
    flat = torch.tensor(list(chain(*words)), dtype=torch.int64)
    offsets = torch.tensor([0, *accumulate(map(len, words[:-1]))])
    ids = {"ids": flat, "offsets": offsets}
    means = run_graph(options.sluice, "mean_bags", ids, {"table": weights["word_table"]})
    expected = F.embedding_bag(flat, layer.word_embeddings.weight, offsets, mode="mean")
    compare("The mean of each sentence's words", means, expected)

    if len(options.sentences) > 1:
        similarity = (F.normalize(means) @ F.normalize(means).T).fill_diagonal_(-1)
        for sentence, nearest in zip(options.sentences, similarity.argmax(1), strict=True):
            print(f"{sentence}\n    is nearest to: {options.sentences[nearest]}")


if __name__ == "__main__":
    main()

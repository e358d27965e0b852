"""Embeds the first paragraphs of the standard library's docstrings, for the drill.

    pip install huggingface_hub onnxruntime safetensors scipy tokenizers
    python examples/drill/embed.py minilm minilm.npy
    python examples/drill/embed.py e5 e5.npy

The first run downloads the model. The texts depend on the version of Python.
"""

import argparse
import ast
import hashlib
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from scipy.special import erf, softmax
from tokenizers import Tokenizer

ROWS, BATCH = 4000, 32
SKIPPED = {"site-packages", "dist-packages", "test", "tests", "idlelib", "lib2to3"}

Floats: TypeAlias = NDArray[np.float32]
# From a batch of token ids, with no padding, to a vector for each token.
Encoder = Callable[[NDArray[np.int64]], Floats]


def paragraphs() -> Iterator[str]:
    library = Path(sysconfig.get_path("stdlib"))
    for path in library.rglob("*.py"):
        if SKIPPED.isdisjoint(path.relative_to(library).parts):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                    yield " ".join((ast.get_docstring(node) or "").split("\n\n")[0].split())


def texts() -> list[str]:
    """Distinct texts, in an order that mixes the modules and is the same everywhere."""
    short = {text for text in paragraphs() if 30 <= len(text) <= 200}
    return sorted(short, key=lambda text: hashlib.sha256(text.encode()).digest())[:ROWS]


def onnx(model: str) -> Encoder:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(model, "onnx/model.onnx"), options)

    def encode(ids: NDArray[np.int64]) -> Floats:
        rest = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return np.asarray(session.run(None, {"input_ids": ids, **rest})[0])

    return encode


def bert(model: str, heads: int = 12) -> Encoder:
    """BERT in NumPy, which runs a model's own weights without PyTorch."""
    weights = load_file(hf_hub_download(model, "model.safetensors"))
    layers = sum(name.endswith("query.bias") for name in weights)

    def dense(x: Floats, name: str) -> Floats:
        return np.asarray(x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"])

    def norm(x: Floats, name: str) -> Floats:
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-12)
        return np.asarray(
            x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]
        )

    def encode(ids: NDArray[np.int64]) -> Floats:
        rows, length = ids.shape
        x = (
            weights["embeddings.word_embeddings.weight"][ids]
            + weights["embeddings.position_embeddings.weight"][:length]
            + weights["embeddings.token_type_embeddings.weight"][0]
        )
        x = norm(x.reshape(rows * length, -1), "embeddings")
        for at in (f"encoder.layer.{layer}" for layer in range(layers)):
            query, key, value = (
                dense(x, f"{at}.attention.self.{part}")
                .reshape(rows, length, heads, -1)
                .swapaxes(1, 2)
                for part in ("query", "key", "value")
            )
            attention = softmax(query @ key.swapaxes(2, 3) / key.shape[3] ** 0.5, axis=3)
            mixed = (attention @ value).swapaxes(1, 2).reshape(x.shape)
            x = norm(x + dense(mixed, f"{at}.attention.output.dense"), f"{at}.attention.output")
            wide = dense(x, f"{at}.intermediate.dense")
            wide *= (1 + erf(wide / 2**0.5)) / 2
            x = norm(x + dense(wide, f"{at}.output.dense"), f"{at}.output")
        return np.asarray(x.reshape(rows, length, -1))

    return encode


def embed(model: str, encode: Encoder, texts: list[str]) -> Floats:
    """The mean of each text's tokens, at unit length. A batch has texts of one length."""
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")).compile()
    ids = [
        np.array(encoding.ids)[np.array(encoding.attention_mask) == 1]
        for encoding in map(tokenizer.encode, texts)
    ]
    means: dict[int, Floats] = {}
    for length in {len(tokens) for tokens in ids}:
        rows = [row for row, tokens in enumerate(ids) if len(tokens) == length]
        for batch in (rows[start : start + BATCH] for start in range(0, len(rows), BATCH)):
            tokens = encode(np.array([ids[row] for row in batch], np.int64))
            means.update(zip(batch, tokens.mean(axis=1), strict=True))
    vectors = np.stack([means[row] for row in range(len(texts))])
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)


# Each model, how to run it, and the prefix that it was trained to expect.
MODELS: dict[str, tuple[str, Callable[[str], Encoder], str]] = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", onnx, ""),
    "e5": ("intfloat/e5-small-v2", bert, "passage: "),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Embeds the standard library's docstrings.")
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    model, load, prefix = MODELS[args.model]
    vectors = embed(model, load(model), [prefix + text for text in texts()])
    np.save(args.output, vectors)
    print(f"Wrote {len(vectors)} vectors of {model} to {args.output}.")

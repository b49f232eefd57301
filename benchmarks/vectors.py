"""Real vectors for the suites at large k. Each set is made once, and kept in `$VECTORS` or ~/.cache/dkmeans.

sentences  181k x 384   WordNet's glosses (Princeton; Debian's wordnet-base) through all-MiniLM-L6-v2
tokens     1M x 384     that model's states for the glosses' tokens, in float16
patches    255k x 192   all 8 x 8 patches of NASA's astronaut picture: dense and uneven
words      250k x 384   a multilingual model's word-embedding table, whose spectrum is flat
"""

import os
from pathlib import Path

import numpy as np
import zarr

from benchmarks import datasets

ENCODER = "Xenova/all-MiniLM-L6-v2"
WORDNET = Path("/usr/share/wordnet")
MOST_ROWS, TOKENS_A_BATCH = 1_000_000, 2048


def load(public: Path | None, name: str) -> np.ndarray:
    folder = Path(os.environ.get("VECTORS", Path.home() / ".cache" / "dkmeans"))
    if not (path := folder / f"{name}.npy").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for made, rows in _make(public, name).items():
            np.save(folder / f"{made}.npy", rows)
    return np.load(path, mmap_mode="r")[:MOST_ROWS]


def _make(public: Path | None, name: str) -> dict[str, np.ndarray]:
    if name == "words":
        return {name: datasets.embeddings()}
    if name != "patches":
        return _encode(sorted(glosses()))
    if public is None:
        raise SystemExit("The patches need --data; docs/performance.md lists the sets.")
    _, picture = min(zarr.open_group(public / "astronaut.zarr", mode="r").arrays())
    return {name: np.lib.stride_tricks.sliding_window_view(picture[:], (8, 8, 3)).reshape(-1, 192)}


def glosses() -> list[str]:
    """The distinct definitions and examples, which follow a bar and are parted by semicolons."""
    if not (files := sorted(WORDNET.glob("data.*"))):
        raise SystemExit(f"The sentences and tokens need WordNet in {WORDNET}.")
    entries = (line.partition("|")[2] for file in files for line in file.read_text().splitlines())
    phrases = dict.fromkeys(phrase.strip(' "') for entry in entries for phrase in entry.split(";"))
    return [phrase for phrase in phrases if len(phrase) > 3]


def _encode(texts: list[str]) -> dict[str, np.ndarray]:
    """Both sets, shuffled. It takes some minutes. Texts of one length share a batch, and so need no padding."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json"))
    tokenizer.padding = None
    model, by_length = InferenceSession(hf_hub_download(ENCODER, "onnx/model.onnx")), {}
    for encoding in map(tokenizer.compile().encode, texts):
        by_length.setdefault(len(encoding.ids), []).append(encoding.ids)
    sentences, tokens = [], []
    for length, group in by_length.items():
        for batch in np.array_split(np.array(group), -(-len(group) * length // TOKENS_A_BATCH)):
            inputs = {"input_ids": batch, "attention_mask": batch * 0 + 1, "token_type_ids": batch * 0}
            states = model.run(None, inputs)[0]
            means = states.mean(axis=1)
            sentences.append(means / np.linalg.norm(means, axis=1, keepdims=True))
            tokens += list(states[:, 1:-1].astype(np.float16))  # less the marks of the beginning and the end
    shuffled = np.random.default_rng(0).permutation
    return {"sentences": shuffled(np.concatenate(sentences)), "tokens": shuffled(np.concatenate(tokens))}

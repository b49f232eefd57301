"""The data that the benchmarks run on."""

from pathlib import Path

import numpy as np
import zarr

# The rows of the quality table: set and k.
QUALITY = [
    ("spambase", 20),
    ("spambase", 50),
    ("spambase", 100),
    ("letter", 26),
    ("letter", 100),
    ("a3", 50),
    ("birch1", 100),
    ("pr2392", 100),
    ("landsat", 16),
]
LABELLED = ["s1", "s2", "s3", "s4", "a1", "a3", "unbalance", "d31", "r15", "birch1"]
EMBEDDING_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def blobs(n: int, d: int, k: int, dtype: str = "float32", seed: int = 0) -> np.ndarray:
    """Overlapping blobs: 2k centers uniform in +-10, standard deviation 6."""
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((n, d), np.float32)
    rows *= 6
    rows += rng.uniform(-10, 10, (2 * k, d)).astype(np.float32)[rng.integers(2 * k, size=n)]
    return rows.astype(dtype, copy=False)


def to_zarr(path: Path, rows: np.ndarray, chunk_rows: int | None = None) -> str:
    """A zstd store, in chunks of 16 MB unless told otherwise."""
    chunks = (chunk_rows or 16_000_000 // rows[0].nbytes, rows.shape[1])
    zarr.create_array(path, data=rows, chunks=chunks)
    return str(path)


def embeddings() -> np.ndarray:
    """The 250,037 x 384 word-embedding table of a public model, from Hugging Face."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download(EMBEDDING_MODEL, "model.safetensors"), "numpy") as tensors:
        return tensors.get_tensor("embeddings.word_embeddings.weight")


def labelled(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    stem = next(folder.glob(f"*/{name}.data.gz"))
    return np.loadtxt(stem), np.loadtxt(stem.with_name(f"{name}.labels0.gz"), dtype=int)


def public(folder: Path, name: str) -> np.ndarray:
    if name == "spambase":
        return np.loadtxt(folder / "uci/spambase.data", delimiter=",")
    if name == "letter":
        return np.loadtxt(folder / "uci/letter.txt", skiprows=1)
    if name == "pr2392":
        lines = (folder / "tsplib/pr2392.tsp").read_text().splitlines()
        return np.loadtxt([line for line in lines if line.strip()[:1].isdigit()], usecols=(1, 2))
    if name == "landsat":
        import rasterio

        with rasterio.open(folder / "landsat.tif") as raster:
            pixels = raster.read().reshape(3, -1).T
        return np.ascontiguousarray(pixels[pixels.any(axis=1)], np.float64)
    return labelled(folder, name)[0]

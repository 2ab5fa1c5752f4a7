"""Deals Fashion-MNIST to three parties, in shares of a half, a third and a sixth.

python split.py IDX_FOLDER OUT_FOLDER
"""

import gzip
import sys
from pathlib import Path

import numpy as np

source, out = map(Path, sys.argv[1:3])
out.mkdir(parents=True, exist_ok=True)


def shares(name, header, shape):
    rows = np.frombuffer(gzip.decompress((source / name).read_bytes()), np.uint8, offset=header).reshape(shape)
    return np.split(rows, [len(rows) // 2, len(rows) * 5 // 6])


arrays = {
    "x": shares("train-images-idx3-ubyte.gz", 16, (-1, 1, 28, 28)),
    "y": shares("train-labels-idx1-ubyte.gz", 8, -1),
    "test_x": shares("t10k-images-idx3-ubyte.gz", 16, (-1, 1, 28, 28)),
    "test_y": shares("t10k-labels-idx1-ubyte.gz", 8, -1),
}
for place, party in enumerate(["north", "south", "east"]):
    np.savez(out / f"{party}.npz", **{name: parts[place] for name, parts in arrays.items()})

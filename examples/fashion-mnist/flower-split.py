"""Writes party-0.npz to party-9.npz: the split that Flower's niid_bench baseline makes with its default seed, 42.

    python flower-split.py IDX_FOLDER OUT_FOLDER

It takes the same draws from NumPy's generator in the same order, which is all that fixes the split.
"""
import gzip
import sys
from pathlib import Path

import numpy as np

PARTIES, ALPHA, SEED = 10, 0.5, 42
source, out = map(Path, sys.argv[1:3])


def idx(name, header):
    return np.frombuffer(gzip.decompress((source / name).read_bytes()), np.uint8, offset=header)


x, y = idx("train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28), idx("train-labels-idx1-ubyte.gz", 8)
random = np.random.default_rng(SEED)
owner = np.full(len(y), -1)
for label in range(10):
    rows = np.flatnonzero(y == label)
    random.shuffle(rows)
    held = np.bincount(owner[owner >= 0], minlength=PARTIES)
    shares = random.dirichlet([ALPHA] * PARTIES) * (held < len(y) / PARTIES)
    ends = (np.cumsum(shares / shares.sum()) * len(rows)).astype(int)[:-1]
    owner[rows] = np.searchsorted(ends, np.arange(len(rows)), side="right")

out.mkdir(parents=True, exist_ok=True)
for party in range(PARTIES):
    np.savez(out / f"party-{party}.npz", x=x[owner == party], y=y[owner == party])
    print(f"party-{party}", np.bincount(y[owner == party], minlength=10))

"""The same federation in plain PyTorch, on the files that flower-split.py writes. It saves its first weights beside
them, and prints a line for each round.

    python pytorch-peer.py IDX_FOLDER SPLIT_FOLDER
"""
import gzip
import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.functional import cross_entropy

ROUNDS, EPOCHS, BATCH = 50, 10, 64
source, split = map(Path, sys.argv[1:3])
torch.set_num_threads(1)
torch.set_flush_denormal(True)
torch.manual_seed(0)


def idx(name, header):
    return np.frombuffer(gzip.decompress((source / name).read_bytes()), np.uint8, offset=header)


def rows(x, y):
    return torch.tensor(x).reshape(-1, 1, 28, 28).float() / 255, torch.tensor(y).long()


test_x, test_y = rows(idx("t10k-images-idx3-ubyte.gz", 16), idx("t10k-labels-idx1-ubyte.gz", 8))
parties = [rows(**np.load(path)) for path in sorted(split.glob("party-*.npz"))]
total = sum(len(y) for _, y in parties)
net = nn.Sequential(
    nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(),
    nn.Linear(256, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10),
).to(memory_format=torch.channels_last)

shared = {name: value.clone() for name, value in net.state_dict().items()}
save_file({name: value.contiguous() for name, value in shared.items()}, split / "first.safetensors")
for number in range(1, ROUNDS + 1):
    mean, train_loss = dict.fromkeys(shared, 0), 0
    for x, y in parties:
        net.load_state_dict(shared)
        optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-5, fused=True)
        for epoch in range(1, EPOCHS + 1):
            for batch in torch.randperm(len(y)).split(BATCH):
                optimizer.zero_grad()
                loss = cross_entropy(net(x[batch]), y[batch])
                loss.backward()
                optimizer.step()
                if epoch == EPOCHS:
                    train_loss += loss.item() * len(batch) / total
        for name, value in net.state_dict().items():
            mean[name] = mean[name] + value * (len(y) / total)
    shared = mean
    net.load_state_dict(shared)
    with torch.no_grad():
        accuracy = (net(test_x).argmax(1) == test_y).float().mean().item()
    print(f"round {number}: train_loss {train_loss:.4f}, accuracy {accuracy:.4f}", flush=True)

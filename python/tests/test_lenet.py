"""examples/pytorch beside FedAvg in plain PyTorch. FASHION_MNIST may name a folder with the real IDX files."""

import gzip
import os
import re
import shutil
import struct

import numpy as np
import pytest
import torch
from support import ROOT, largest_difference, python, torchrun
from torch import nn
from torch.nn.functional import cross_entropy

PARTIES = ["east", "north", "south"]
REAL_DATA = os.environ.get("FASHION_MNIST")
ROUNDS = 10 if REAL_DATA else 3


def write_idx(folder):
    """Noise with a bright bar, whose height is the label."""
    random = np.random.default_rng(0)
    for name, rows in [("train", 1200), ("t10k", 120)]:
        labels = random.integers(0, 10, rows, np.uint8)
        images = random.integers(0, 100, (rows, 28, 28), np.uint8)
        images[np.arange(rows), 4 + 2 * labels] = 255
        for kind, array in [("images-idx3", images), ("labels-idx1", labels)]:
            header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
            (folder / f"{name}-{kind}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes(), 1))


class PlainFedAvg:
    def __init__(self, folder, seeds):
        torch.set_num_threads(1)
        torch.manual_seed(0)
        self.net = nn.Sequential(
            nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2),
            nn.Flatten(), nn.Linear(256, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10),
        )  # fmt: skip
        self.first = {name: tensor.numpy().copy() for name, tensor in self.net.state_dict().items()}
        self.parties = {party: tensors(np.load(folder / f"{party}.npz")) for party in PARTIES}
        self.seeds = seeds

    def round(self, weights, round):
        total = sum(len(data["y"]) for data in self.parties.values())
        mean = dict.fromkeys(weights, 0)
        for party, data in self.parties.items():
            self.net.load_state_dict(tensors(weights))
            optimizer = torch.optim.SGD(self.net.parameters(), lr=0.02, momentum=0.9)
            torch.manual_seed(self.seeds[party, round])
            for batch in torch.randperm(len(data["y"])).split(64):
                optimizer.zero_grad()
                # The example divides the sum likewise. The mean's gradient would round differently.
                loss = cross_entropy(self.net(data["x"][batch] / 255), data["y"][batch].long(), reduction="sum")
                (loss / len(batch)).backward()
                optimizer.step()
            for name, tensor in self.net.state_dict().items():
                mean[name] = mean[name] + tensor.double() * len(data["y"]) / total
        return {name: tensor.float().numpy() for name, tensor in mean.items()}

    def accuracy(self, weights):
        self.net.load_state_dict(tensors(weights))
        right = [self.net(data["test_x"] / 255).argmax(1) == data["test_y"] for data in self.parties.values()]
        return torch.cat(right).double().mean().item()


def tensors(arrays):
    return {name: torch.tensor(array) for name, array in arrays.items()}


def test_three_masked_parties_equal_plain_fedavg(site):
    write_idx(site.folder)
    shutil.copytree(ROOT / "examples/pytorch", site.folder / "examples/pytorch")
    job = site.folder / "examples/pytorch/job.yaml"
    job.write_text(re.sub(r"rounds: \d+", f"rounds: {ROUNDS}\nkeep_last: {ROUNDS}", job.read_text()))
    site.follow_readme("pytorch", DATA=REAL_DATA or ".")
    history = site.history("runs/pytorch")
    assert [line["parties"] for line in history] == [PARTIES] * ROUNDS
    assert "the keys of secure aggregation" in (site.folder / "runs/pytorch/train.log").read_text()

    told = site.simulate(job, dict.fromkeys(PARTIES, "1"), python("seeds.py"), out="seeds").succeeds()
    seeds = {(party, int(round)): int(seed) for party, round, seed in re.findall(r"seed (\w+) (\d+) (\d+)", told)}
    assert len(set(seeds.values())) == len(PARTIES) * ROUNDS
    plain = PlainFedAvg(site.folder / "runs/lenet-data", seeds)
    ours = theirs = plain.first
    for round, line in enumerate(history, 1):
        expected, theirs = plain.round(ours, round), plain.round(theirs, round)
        assert largest_difference(ours, expected) > 1e-3
        ours = site.weights(f"runs/pytorch/checkpoints/round-{round:06}.entente")
        print(
            f"round {round}: {largest_difference(ours, expected):.2g} from the same start, "
            f"{largest_difference(ours, theirs):.2g} in all; accuracy {plain.accuracy(ours)}, {plain.accuracy(theirs)}"
        )
        assert largest_difference(ours, expected) < 1e-6
        assert line["validation"]["accuracy"] == pytest.approx(plain.accuracy(ours), abs=1e-6)
    # Training magnifies a last bit, so over thousands of steps only the accuracies stay close.
    assert plain.accuracy(ours) == pytest.approx(plain.accuracy(theirs), abs=0.01)
    assert REAL_DATA or largest_difference(ours, theirs) < 1e-4


def test_two_ranks_train_as_one_process_does(site):
    write_idx(site.folder)
    site.start("python", ROOT / "examples/pytorch/split.py", ".", ".").succeeds()
    job = site.job(
        rounds=2, secure_aggregation=False, trainer={"config": {"lr": 0.02, "batch_size": 63}, "validate": True}
    )
    script = ROOT / "examples/pytorch/train.py"
    alone = site.simulate(job, {"north": "north.npz"}, python(script), out="alone")
    output = site.simulate(job, {"north": "north.npz"}, torchrun(script), out="ranks").succeeds()
    alone.succeeds()
    assert "The script" not in output
    assert largest_difference(site.weights("alone"), site.weights("ranks")) < 1e-6
    # Rank 0 reports the loss of its half of the rows.
    assert site.history("alone")[0]["train_loss"] != pytest.approx(site.history("ranks")[0]["train_loss"], abs=1e-5)

"""A model with all that a state_dict can hold. With the argument "pause", it waits in each round but the first, once."""

import os
import signal
import sys
from pathlib import Path

import torch
from torch import nn


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(7, 4)
        self.base = nn.Linear(4, 4).half()
        self.norm = nn.BatchNorm1d(4)
        self.own = nn.Linear(4, 4)
        self.head = nn.Linear(4, 7, bias=False)
        self.head.weight = self.embedding.weight
        self.transposed = nn.Parameter(torch.randn(4, 4).t())
        self.scalar = nn.Parameter(torch.tensor(1.0, dtype=torch.float64))
        self.float16_gain = nn.Parameter(torch.ones(4, dtype=torch.float16))
        self.bfloat16_gain = nn.Parameter(torch.ones(4, dtype=torch.bfloat16))
        self.register_buffer("mask", torch.tensor([True, False, True, True]))
        self.register_buffer("levels", torch.tensor([-3, 300], dtype=torch.int16))

    def get_extra_state(self):
        return {"version": "not a tensor"}

    def set_extra_state(self, state):
        pass

    def forward(self, tokens):
        x = self.embedding(tokens)
        x = self.norm(x @ self.base.weight.float() + self.base.bias) @ self.transposed * self.mask
        x = nn.functional.dropout(x * self.float16_gain * self.bfloat16_gain * self.scalar, 0.1)
        return self.head(self.own(x))


def make_optimizer(model):
    return torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)


def train(model, optimizer, rows, seed):
    torch.manual_seed(seed)
    for _ in range(3):
        tokens = torch.randint(7, [rows])
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(tokens), (tokens + rows) % 7)
        loss.backward()
        optimizer.step()
    return loss


def pause_once(round):
    marker = Path(f"paused-{round}")
    if round > 1 and not marker.exists():
        marker.touch()
        print(f"paused in round {round} as {os.getpid()}")
        signal.sigwait([signal.SIGUSR1])


if __name__ == "__main__":
    import entente

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    # Each start draws other weights, so all that matters must come from the client.
    model = Mixed()
    # This names the tensors as torch.compile does, without running its compiler.
    wrapped = torch.compile(model, backend="eager")
    optimizer = make_optimizer(model)
    party = entente.connect(wrapped.state_dict)
    for task in party:
        task.load_into(wrapped)
        if task.state:
            optimizer.load_state_dict(task.state)
        loss = train(model, optimizer, int(party.data), task.round)
        if "pause" in sys.argv:
            pause_once(task.round)
        task.reply(weights=wrapped.state_dict(), rows=int(party.data), loss=loss, state=optimizer.state_dict())

"""Gives every kind of state in one round, and compares it in the next."""

import random
from collections import Counter

import entente
import numpy as np
import torch

torch.manual_seed(0)
weight = torch.nn.Parameter(torch.ones(2, 3))
adam = torch.optim.Adam([weight])
weight.sum().backward()
adam.step()
STATE = {
    "adam": adam.state_dict(),
    "generators": [torch.get_rng_state(), np.random.default_rng(0).bit_generator.state, random.Random(0).getstate()],
    "torch": [torch.randn(2, 3).bfloat16().t(), torch.tensor(True), torch.empty(0, 2), torch.arange(6)[::2][:1]],
    "numpy": [
        np.arange(6.0).reshape(2, 3).T,
        np.float16(1.5),
        np.array(-np.inf),
        np.array(["a", "bc"]),
        np.ones((0, 2)),
    ],
    (1, "key"): {0: 1.0, "0": 1, None: float("inf"), True: b"\x00\xff", 2.5: {3}, "milestones": Counter([30, 30])},
}


def described(value):
    if isinstance(value, (torch.Tensor, np.ndarray, np.generic)):
        return type(value), value.dtype, value.shape, value.tolist()
    if isinstance(value, dict):
        return type(value), [(described(key), described(item)) for key, item in value.items()]
    if isinstance(value, (list, tuple)):
        return type(value), [described(item) for item in value]
    return type(value), value


for task in entente.connect({"w": np.zeros(1)}):
    assert described(task.state) == described({} if task.round == 1 else STATE)
    if task.round == 2:
        print("the state is the same")
    task.reply(weights=task.weights, rows=10, loss=1, state=STATE)

"""LeNet at one party. It runs alone, or under torchrun with each rank taking a part of every batch."""

import entente
import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

torch.manual_seed(0)
net = nn.Sequential(
    nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(),
    nn.Linear(256, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10),
)  # fmt: skip

party = entente.connect(initial_weights=net.state_dict)
model = nn.parallel.DistributedDataParallel(net) if party.world_size > 1 else net
data = {name: torch.from_numpy(array) for name, array in np.load(party.data).items()}


def train(task):
    x, y = data["x"], data["y"].long()
    optimizer = torch.optim.SGD(model.parameters(), lr=party.config["lr"] * task.lr_factor, momentum=0.9)
    batches = torch.randperm(len(y), generator=torch.manual_seed(task.seed)).split(party.config["batch_size"])
    total, seen = 0.0, 0
    for batch in batches[:1] if task.dry_run else batches:
        mine = batch[party.rank :: party.world_size]
        loss = cross_entropy(model(x[mine] / 255), y[mine], reduction="sum")
        optimizer.zero_grad()
        # DistributedDataParallel averages the ranks' gradients, so this is the mean over the whole batch.
        (loss * party.world_size / len(batch)).backward()
        optimizer.step()
        total, seen = total + loss.item(), seen + len(mine)
    # Only rank 0's reply is sent: the party's rows, and the loss on that rank's part of them.
    task.reply(weights=model.state_dict(), rows=len(y), loss=total / max(seen, 1))


@torch.no_grad()
def validate(task):
    scores, y = net(data["test_x"] / 255), data["test_y"].long()
    task.reply(
        rows=len(y), loss=cross_entropy(scores, y), measures={"accuracy": (scores.argmax(1) == y).float().mean()}
    )


for task in party:
    task.load_into(model)
    if task.kind == "train":
        train(task)
    else:
        validate(task)

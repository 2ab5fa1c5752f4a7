import contextlib
import copy
import os
import signal

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scripts.mixed import Mixed, make_optimizer, train
from support import python, wait_until_gone

ROWS = {"north": 30, "south": 10}
ROUNDS = 4
MODEL = {"weights": "start.safetensors", "frozen": ["base.*"], "personal": ["own.*"]}


def tensors_of(model):
    """Of the tied pair it keeps the later name."""
    left_out = ["embedding.weight", "_extra_state"]
    return {name: tensor.contiguous().clone() for name, tensor in model.state_dict().items() if name not in left_out}


@pytest.fixture
def start(site):
    torch.manual_seed(0)
    model = Mixed()
    save_file(tensors_of(model), site.folder / "start.safetensors")
    return model


def plain_fedavg(start):
    start.base.requires_grad_(False)
    models = {party: copy.deepcopy(start) for party in ROWS}
    optimizers = {party: make_optimizer(model) for party, model in models.items()}
    for round in range(1, ROUNDS + 1):
        for party, rows in ROWS.items():
            train(models[party], optimizers[party], rows, round)
        mean = {
            name: sum(models[party].state_dict()[name].double() * rows for party, rows in ROWS.items())
            / sum(ROWS.values())
            for name in tensors_of(start)
            if not name.startswith("own.")
        }
        for model in models.values():
            model.load_state_dict({name: tensor.float() for name, tensor in mean.items()}, strict=False)
    return mean


def test_a_real_state_dict_equals_plain_fedavg_and_kills_change_no_bit(site, start):
    job = site.job(parties=list(ROWS), rounds=ROUNDS, model=MODEL)
    site.simulate(job, ROWS, python("mixed.py"), out="unbroken").succeeds()
    unbroken, first = site.weights("unbroken"), tensors_of(start)
    for name, expected in plain_fedavg(start).items():
        np.testing.assert_allclose(unbroken[name], expected, atol=1e-5, rtol=0, err_msg=name)
        stays = name in ("base.weight", "base.bias", "mask", "levels")
        assert np.array_equal(unbroken[name], first[name].double()) == stays, name
    assert (unbroken["norm.num_batches_tracked"], unbroken["norm.num_batches_tracked"].dtype) == (3 * ROUNDS, np.int64)

    server, address = site.serve(job)
    south = site.join("south", ROWS["south"], python("mixed.py"))

    def join_north():
        return site.join("north", ROWS["north"], python("mixed.py", "pause"))

    def paused(round):
        return int(north.says(rf"paused in round {round} as (\d+)")[1])

    north = join_north()
    os.kill(paused(2), signal.SIGKILL)
    script = paused(3)
    assert "It is started again" in north.output
    north.kill()
    wait_until_gone([script])
    north = join_north()
    script = paused(4)
    server.kill()
    # The client may have ended it already, with the task.
    with contextlib.suppress(ProcessLookupError):
        os.kill(script, signal.SIGUSR1)
    server, _ = site.serve(job, address)
    for process in (server, north, south):
        process.succeeds()
    assert {name: array.tobytes() for name, array in site.weights().items()} == {
        name: array.tobytes() for name, array in unbroken.items()
    }


def test_supplied_weights_have_plain_names_and_one_of_a_tied_pair(site):
    site.simulate(site.job(rounds=1, secure_aggregation=False), {"north": 10}, python("mixed.py")).succeeds()
    assert site.weights().keys() == tensors_of(Mixed()).keys() - {"head.weight"} | {"embedding.weight"}


def test_state_comes_back_as_it_was_given(site):
    job = site.job(rounds=2, secure_aggregation=False)
    assert "the state is the same" in site.simulate(job, {"north": 1}, python("state.py")).succeeds()


def test_load_into_names_what_does_not_fit(site):
    save_file({"module.0.weight": torch.ones(3, 2), "module.0.bias": torch.ones(3)}, site.folder / "start.safetensors")
    job = site.job(rounds=1, model={"weights": "start.safetensors"})
    command = site.script("""
import entente, torch
from torch.nn import Linear, Sequential
party = entente.connect()
layers = {"shape": [Linear(2, 4)], "fewer": [Linear(2, 3, bias=False)]}.get(party.data, [Linear(2, 3), Linear(3, 1)])
model = Sequential(*layers)
for task in party:
    task.load_into(model, strict=party.data != "local")
    assert model[0].weight.eq(1).all()
    task.reply(weights=model.state_dict(), rows=10, loss=1)
""")
    checks = {case: site.check(job, command, case) for case in ("shape", "fewer", "more", "local")}
    assert '"module.0.weight" has the shape [3, 2] in the job and [4, 2] in the model' in checks["shape"].fails()
    assert 'have "module.0.bias", which the model lacks' in checks["fewer"].fails()
    assert 'The model has "1.weight", "1.bias", which the job\'s weights lack' in checks["more"].fails()
    checks["local"].succeeds()

import socket

import numpy as np
import pytest
from safetensors.numpy import save_file
from scripts.flower_client import NAMES, Client
from support import SCRIPTS, largest_difference

ROWS = {"north": 60, "south": 20}
TRAINER = {"config": {"lr": 0.1, "steps": 5}, "validate": True}
FIRST = dict(zip(NAMES, Client(1).get_parameters({})))


def adapter(site, arguments):
    return site.script(f"""
import sys
sys.path.append({str(SCRIPTS)!r})
import entente.flower
from flower_client import NAMES, Client
entente.flower.run({arguments})
""")


@pytest.fixture
def named_job(site):
    save_file(FIRST, site.folder / "start.safetensors")
    return site.job(rounds=3, trainer=TRAINER, model={"weights": "start.safetensors"})


def test_one_client_gives_the_same_weights_under_flower_and_entente(site, named_job):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flower = ["python", SCRIPTS / "under_flower.py"]
    server = site.start(*flower, "server", address, FLWR_HOME=str(site.folder))
    server.says("gRPC server running")
    for rows in ROWS.values():
        site.start(*flower, "client", address, rows, FLWR_HOME=str(site.folder))
    server.succeeds()
    expected = dict(np.load(site.folder / "flower.npz"))
    measures = {"loss": expected.pop("loss").item(), "mae": expected.pop("mae").item(), "rows": 80}
    named = {name: expected[f"arr_{place}"] for place, name in enumerate(NAMES)}
    assert largest_difference(named, FIRST) > 0.1

    site.simulate(named_job, ROWS, adapter(site, "lambda party: Client(int(party.data)), NAMES"), "named").succeeds()
    assert largest_difference(site.weights("named"), named) < 1e-6

    job = site.job(rounds=3, trainer=TRAINER)
    site.simulate(job, ROWS, adapter(site, "lambda party: Client(int(party.data)).to_client()")).succeeds()
    difference = largest_difference(site.weights(), expected)
    print(f"largest difference {difference:.2g}")
    assert difference < 1e-6
    assert site.history()[-1].get("train_loss") is None
    assert site.history()[-1]["validation"] == pytest.approx(measures, abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("Client(10)", "their order in the client's list is not known"),
        ("Client(10), sorted(NAMES)", '"a.bias" has the shape [3], but array 0 of get_parameters() has [3, 3]'),
        ("Client(10), NAMES[1:]", 'names and the job\'s weights differ in "f.weight"'),
        ("Client(10), set(NAMES)", "names must be in the order of the client's list"),
        ("object()", "needs a NumPyClient"),
    ],
)
def test_a_list_that_may_be_out_of_order_is_refused(site, named_job, arguments, message):
    assert message in site.check(named_job, adapter(site, arguments)).fails()


def test_a_state_dict_as_names_fills_in_a_tied_weight(site):
    save_file({"1.weight": np.full((2, 2), 3, np.float16)}, site.folder / "start.safetensors")
    command = site.script("""
import entente.flower, flwr.client, torch
model = torch.nn.Sequential(torch.nn.Linear(2, 2, bias=False), torch.nn.Linear(2, 2, bias=False))
model[1].weight = model[0].weight
class Client(flwr.client.NumPyClient):
    def fit(self, parameters, config):
        for array in parameters:
            array += 3
        return parameters, 10, {"train_loss": 0.25}
entente.flower.run(Client(), names=model.state_dict())
""")
    job = site.job(rounds=1, secure_aggregation=False, model={"weights": "start.safetensors"})
    site.simulate(job, {"north": 1}, command).succeeds()
    assert site.weights()["1.weight"].tolist() == [[6, 6], [6, 6]]
    assert site.history()[0]["train_loss"] == 0.25

"""What the helper does without PyTorch."""

import re
import shutil
import zipfile

import numpy as np
import pytest
from support import ROOT

LOOP = """
import entente, numpy as np
party = entente.connect({"w": np.zeros(3), "fixed": np.ones(2), "count": np.array(0)})
for task in party:
    weights = task.weights
    def reply(**changes):
        task.reply(**{"weights": weights, "rows": 10, "loss": 1, **changes})
    """
PLATEAU = [{"name": "reduce_lr_on_plateau", "patience": 0, "factor": 0.5}]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("reply(); reply()", 'replied twice to the "train" task of round 1'),
        ("pass", 'asked for the next task without replying to the "train" task of round 1'),
        ("weights['fixed'] += 1; reply()", 'changed "fixed", which the job freezes'),
        ("reply(weights={**weights, 'fixed': np.zeros(2)})", 'changed "fixed", which the job freezes'),
        ("reply(weights=None)", "has no weights"),
        ("reply(weights=list(weights.values()))", "must map names to tensors"),
        ("reply(weights={**weights, 'w': 'text'})", '"w" is not a whole, dense tensor of real numbers'),
        ("reply(rows=2.5)", "rows must be an integer, but is a float"),
        ("reply(loss=np.ones(2))", "loss must be one number"),
        ("reply(state={'a': [print]})", "state['a'][0] is a builtin_function_or_method, which cannot be kept"),
        ("reply()", "scales the learning rate by 0.5 in round 3, but the script never read lr_factor"),
        # The client names these.
        ("reply(weights={'v': weights['w'], 'count': 0})", 'without "w", and with "v"'),
        ("reply(weights={**weights, 'w': np.zeros(4)})", 'returned "w" as float32 [4]'),
        ("reply(weights={**weights, 'count': 0.5})", 'returned "count" as float32'),
        ("reply(loss=float('nan'))", 'NaN or an infinity as its "loss"'),
    ],
)
def test_a_misuse_stops_the_party_with_its_cause(site, body, message):
    job = site.job(
        rounds=4, secure_aggregation=False, model={"frozen": ["fixed"]}, callbacks=PLATEAU, trainer={"validate": True}
    )
    output = site.simulate(job, {"north": 1}, site.script(LOOP + body)).fails()
    assert any(message in line for line in output.splitlines() if "The script" in line and "script: " not in line), (
        output
    )
    assert "started again" not in output


def test_a_script_is_told_of_its_party_and_round(site):
    command = site.script(
        LOOP
        + """assert (party.name, party.data, party.validate, party.config, party.rounds) == ("north", "db://x", None, {"a": [1]}, 3)
    assert (list(weights), task.frozen, task.dry_run) == (["count", "fixed", "w"], {"fixed"}, False)
    weights["w"] += task.lr_factor
    weights["count"] += 2
    reply()
import sys
print("the loop ended with", task.kind, task.round, [name for name in ("torch", "flwr") if name in sys.modules])
"""
    )
    trainer = {"validate": True, "config": {"a": [1]}}
    job = site.job(rounds=3, secure_aggregation=False, model={"frozen": ["fixed"]}, callbacks=PLATEAU, trainer=trainer)
    assert "the loop ended with validate 3 []" in site.simulate(job, {"north": "db://x"}, command).succeeds()
    assert {name: array.tolist() for name, array in site.weights().items()} == {
        "w": [2.5] * 3,
        "fixed": [1, 1],
        "count": 6,
    }


def test_tasks_and_replies_cost_one_copy_of_the_model(site):
    command = site.script("""
import tracemalloc, entente, numpy as np
party = entente.connect(lambda: {f"w{i}": np.zeros(1 << 18, np.float32) for i in range(8)})
tracemalloc.start()
for task in party:
    task.reply(weights=task.weights, rows=10, loss=1)
print("copies", tracemalloc.get_traced_memory()[1] / (8 << 20))
""")
    output = site.simulate(site.job(rounds=3, secure_aggregation=False), {"north": 1}, command).succeeds()
    assert float(re.search(r"copies (\S+)", output)[1]) == pytest.approx(1, abs=0.1)


def test_the_wheel_builds_and_says_that_it_needs_a_client(site):
    shutil.copytree(ROOT / "python", site.folder / "source")
    site.start("python", "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", "source").succeeds()
    [wheel] = site.folder.glob("*.whl")
    version = re.search(r'"version": "(.*)"', (ROOT / "package.json").read_text())[1]
    assert wheel.name == f"entente-{version}-py3-none-any.whl"
    with zipfile.ZipFile(wheel) as archive:
        assert "entente/py.typed" in archive.namelist()
    output = site.start("python", "-c", "import entente.flower; entente.connect()", PYTHONPATH=str(wheel)).fails()
    assert wheel.name in output
    assert "EntenteError: No Entente client started this script" in output


def test_the_scikit_learn_example_learns(site):
    (site.folder / "examples").symlink_to(ROOT / "examples")
    site.follow_readme("scikit-learn")
    last = site.history("runs/scikit-learn")[-1]["validation"]
    print(last)
    assert last["accuracy"] > 0.9
    assert np.any(site.weights("runs/scikit-learn")["coef"])


@pytest.mark.parametrize("kind", ["train", "validate"])
def test_a_script_that_ignores_the_weights_is_stopped(site, kind):
    command = site.script(f"""
import entente, numpy as np
own = {{"w": np.zeros(3, np.float32)}}
for task in entente.connect(own):
    kept = task.state
    if task.kind != "{kind}":
        own = task.weights
    task.reply(weights=own, rows=10, loss=1)
""")
    job = site.job(rounds=2, secure_aggregation=False, trainer={"validate": True})
    output = site.simulate(job, {"north": 1}, command).fails()
    assert f'replied to the "{kind}" task of round 1 without reading its weights' in output
    assert "started again" not in output

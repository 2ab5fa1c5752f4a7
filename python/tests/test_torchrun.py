import re

from support import torchrun, wait_until_gone


def test_every_rank_gets_the_task_and_none_outlives_a_killed_client(site):
    site.script("""
import os, signal, subprocess, entente, numpy, torch.distributed
signal.signal(signal.SIGTERM, signal.SIG_IGN)
torch.distributed.init_process_group("gloo")
party = entente.connect({"w": numpy.ones(3), "fixed": numpy.arange(4.0), "none": numpy.ones(())})
for task in party:
    if task.round == 2:
        child = subprocess.Popen(["sleep", "600"])
        got = party.name, task.weights["w"].sum(), task.weights["fixed"].sum(), task.state["rank"].sum()
        os.write(1, "rank {} got {} {} {} {} as {} {}\\n".format(party.rank, *got, os.getpid(), child.pid).encode())
        child.wait()
    task.weights["w"] += 1 + party.rank
    task.reply(weights=task.weights, rows=10, loss=1, state={"rank": numpy.full(2, 7 + party.rank)})
""")
    site.serve(site.job(parties=["north", "south"], rounds=2, model={"frozen": ["fixed"]}))
    north = site.join("north", "1", torchrun("script.py"))
    (site.folder / "other.py").write_text("""
import entente
for task in entente.connect():
    task.weights["w"] += 3
    task.reply(weights=task.weights, rows=10, loss=1)
""")
    site.join("south", "1", "python other.py")
    for rank in (0, 1):
        assert north.says(rf"rank {rank} got (.*) as")[1] == "north 9.0 6.0 14"
    pids = [pid for pair in re.findall(r" as (\d+) (\d+)", north.output) for pid in pair]
    assert len(pids) == 4
    north.kill()
    wait_until_gone(pids)


def test_a_frozen_tensor_that_ddp_would_wait_for_is_refused(site):
    site.script("""
import entente, torch
net = torch.nn.Linear(2, 2)
party = entente.connect(net.state_dict)
model = torch.nn.parallel.DistributedDataParallel(net)
next(party).load_into(model)
""")
    output = site.check(site.job(rounds=1, model={"frozen": ["bias"]}), torchrun("script.py")).fails()
    assert 'misused the helper: The job freezes "bias", but DistributedDataParallel would wait' in output

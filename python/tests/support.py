"""Runs the built `entente` command, and reads what it leaves."""

import json
import os
import re
import shlex
import subprocess
import sys
import threading
import time
from pathlib import Path

from safetensors.numpy import load_file

ROOT = Path(__file__).parents[2]
SCRIPTS = Path(__file__).parent / "scripts"
ENTENTE = ["node", str(ROOT / "dist/cli/src/main.js")]
PATIENCE_SECONDS = 600


class Process:
    def __init__(self, command, folder, **environment):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
        self.popen = subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            env={
                **inherited,
                "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
                "OMP_NUM_THREADS": "1",
                "FLWR_TELEMETRY_ENABLED": "0",
                **environment,
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.output = ""
        self._silent = False
        self._spoke = threading.Condition()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        with self.popen.stdout as lines:
            for line in lines:
                with self._spoke:
                    self.output += line
                    self._spoke.notify_all()
        with self._spoke:
            self._silent = True
            self._spoke.notify_all()

    def says(self, pattern):
        with self._spoke:
            self._spoke.wait_for(lambda: self._silent or re.search(pattern, self.output), PATIENCE_SECONDS)
        match = re.search(pattern, self.output)
        assert match, f"It never said {pattern}:\n{self.output}"
        return match

    def ended(self):
        with self._spoke:
            assert self._spoke.wait_for(lambda: self._silent, PATIENCE_SECONDS), f"It never ended:\n{self.output}"
        return self.popen.wait()

    def succeeds(self):
        assert self.ended() == 0, self.output
        return self.output

    def fails(self):
        assert self.ended() != 0, self.output
        return self.output

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class Site:
    """A folder to run commands in. What still runs when its test ends is killed."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []

    def start(self, *command, **environment):
        self.processes.append(Process(command, self.folder, **environment))
        return self.processes[-1]

    def entente(self, *words):
        return self.start(*ENTENTE, *words)

    def job(self, *, trainer=None, **job):
        (self.folder / "job.json").write_text(json.dumps({"trainer": {"name": "external", **(trainer or {})}, **job}))
        return "job.json"

    def script(self, source):
        (self.folder / "script.py").write_text(source)
        return "python script.py"

    def simulate(self, job, parties, command, out="run"):
        flags = [word for name, data in parties.items() for word in ("--party", f"{name}={data}")]
        return self.entente("simulate", job, *flags, "--run", command, "--out", out)

    def check(self, job, command, data="1"):
        return self.entente("check", job, "--data", data, "--run", command)

    def serve(self, job, address="127.0.0.1:0"):
        """Returns the server and its address."""
        server = self.entente("server", job, "--out", "run", "--listen", address, "--public-host", "127.0.0.1")
        return server, server.says(r"Listening on (127\.0\.0\.1:\d+)")[1]

    def join(self, name, data, command):
        invite = f"federation/invites/{name}.invite"
        return self.entente("client", "--invite", invite, "--data", data, "--state", f"state-{name}", "--run", command)

    def weights(self, run="run"):
        last = [] if run.endswith(".entente") else ["--last"]
        self.entente("export", run, *last, "--out", f"{run}.safetensors").succeeds()
        return load_file(self.folder / f"{run}.safetensors")

    def history(self, run="run"):
        return [json.loads(line) for line in (self.folder / run / "history.jsonl").read_text().splitlines()]

    def follow_readme(self, example, **environment):
        """Runs the first block of commands in an example's README, as if this folder were the checkout."""
        block = re.search(r"```sh\n(.*?)```", (ROOT / "examples" / example / "README.md").read_text(), re.DOTALL)[1]
        for name in environment:
            block = re.sub(rf"^{name}=.*", "", block, flags=re.MULTILINE)
        self.start("sh", "-ec", block.replace("npx entente", f"exec {shlex.join(ENTENTE)}"), **environment).succeeds()


def python(script, *words):
    return shlex.join(["python", str(SCRIPTS / script), *words])


def torchrun(script):
    """Two ranks, which meet on loopback."""
    flags = "--nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    return f"torchrun {flags} {shlex.quote(str(script))}"


def wait_until_gone(pids):
    """They are not our children, so they can only be polled. One that nobody has reaped is gone too."""
    deadline = time.monotonic() + 60
    while True:
        command = ["ps", "-o", "pid=,stat=", "-p", ",".join(map(str, pids))]
        lines = subprocess.run(command, capture_output=True, text=True, check=False).stdout.splitlines()
        alive = [int(pid) for pid, state in map(str.split, lines) if not state.startswith("Z")]
        if not alive:
            return
        if time.monotonic() > deadline:
            for pid in alive:
                os.kill(pid, 9)
            raise AssertionError(f"The processes {alive} outlived their client.")
        time.sleep(0.05)


def largest_difference(ours, theirs):
    assert ours.keys() == theirs.keys()
    return max(float(abs(ours[name] - theirs[name]).max()) for name in ours)

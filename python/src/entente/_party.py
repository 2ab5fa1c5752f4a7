from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Union

from . import _ranks
from ._channel import PROTOCOL, Channel, open_socket
from ._errors import EntenteError
from ._task import Frozen, Task
from ._tensors import as_tensors, plain_names, spec, ties, to_array, wire_dtype

InitialWeights = Union[Mapping[str, object], Callable[[], Mapping[str, object]], None]

_connected = False


class Party:
    """This site in a run. Iterate over it for its tasks; the loop ends when the run is complete."""

    name: str
    data: str
    """The value of --data."""
    validate: str | None
    """The value of --validate."""
    config: dict[str, Any]
    """The job's `trainer.config`."""
    rounds: int
    rank: int
    """This process's rank under torchrun, or else 0."""
    world_size: int
    """How many processes torchrun started for this party, or else 1."""

    def __init__(self, channel: Channel, welcome: Mapping[str, Any], initial_weights: InitialWeights) -> None:
        self.name, self.data, self.validate = welcome["name"], welcome["data"], welcome["validate"]
        self.config, self.rounds = welcome["config"], welcome["rounds"]
        self.rank, self.world_size = _ranks.rank_and_world_size()
        self._channel = channel
        self._initial_weights = initial_weights
        self._frozen = Frozen({})
        self._task: Task | None = None
        self._ended = False

    def __iter__(self) -> Party:
        return self

    def __next__(self) -> Task:
        with self._channel.reporting():
            if self._task is not None:
                self._task._check_replied()
            while not self._ended:
                message = self._channel.receive()
                if message["type"] == "end":
                    self._ended = True
                    self._channel.close()
                elif message["kind"] == "initial":
                    self._supply(message["id"])
                else:
                    if self._task is not None:
                        self._task._release()
                    if "frozen" in message:
                        self._frozen = Frozen(self._channel.receive_tensors(message["frozen"]))
                    self._task = Task(self._channel, message, self._frozen)
                    return self._task
        raise StopIteration

    def _supply(self, task_id: object) -> None:
        given = self._initial_weights() if callable(self._initial_weights) else self._initial_weights
        tensors = as_tensors({} if given is None else given)
        plain = plain_names(tensors)
        weights = {plain[first]: tensors[first] for first, *_ in ties(tensors)}
        specs = [spec(name, wire_dtype(tensor), tensor) for name, tensor in weights.items()]
        self._channel.send(
            {"type": "reply", "id": task_id, "weights": specs},
            (to_array(tensor, wire_dtype(tensor)) for tensor in weights.values()),
        )


def connect(initial_weights: InitialWeights = None) -> Party:
    """Joins the client that started this script with --run.

    `initial_weights` maps names to tensors, or is a function that returns such a mapping. It is used only if the job
    has no starting file and this party is the first by name.

    Under torchrun every rank calls this. It starts torch.distributed, unless the script has done so.
    """
    global _connected
    if _connected:
        raise EntenteError("The script called connect() twice. Keep the party that the first call returned.")
    rank, world_size = _ranks.rank_and_world_size()
    client = open_socket() if rank == 0 else None
    _connected = True
    _ranks.end_with_launcher()
    channel = Channel(client, _ranks.open_broadcast() if world_size > 1 else None)
    channel.send({"type": "hello", "protocol": PROTOCOL})
    return Party(channel, channel.receive(), initial_weights)

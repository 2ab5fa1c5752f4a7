from __future__ import annotations

import math
import zlib
from collections.abc import Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, SupportsFloat, SupportsIndex

from . import _state
from ._channel import Channel
from ._errors import EntenteError, some
from ._tensors import (
    Array,
    Tensor,
    as_tensors,
    bytes_of,
    holds,
    match_names,
    plain_names,
    spec,
    ties,
    to_array,
    wire_dtype,
)

if TYPE_CHECKING:
    import torch


class Frozen:
    """The tensors that no round changes. They arrive once, so every task has the same arrays."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self.arrays = arrays
        self._checksums = {name: zlib.crc32(bytes_of(array).data) for name, array in arrays.items()}

    def check(self, replied: Mapping[str, Tensor]) -> None:
        changed = [
            name
            for name, array in self.arrays.items()
            if zlib.crc32(bytes_of(array).data) != self._checksums[name]
            or (name in replied and not holds(replied[name], array))
        ]
        if changed:
            raise EntenteError(
                f"The script changed {some(changed)}, which the job freezes. "
                "Leave what task.frozen names out of training, and keep a frozen batch norm in eval() mode."
            )


class Task:
    """One request of the client. It needs one reply."""

    kind: Literal["train", "validate"]
    round: int
    seed: int
    """The same whenever this party gets this round of this job. Seed with it to make a run repeatable."""
    dry_run: bool
    """Whether `entente check` is only trying the script, so that one step is enough."""
    frozen: frozenset[str]
    """The names of the weights that must not change."""

    def __init__(self, channel: Channel, message: Mapping[str, Any], frozen: Frozen) -> None:
        self.kind, self.round, self.seed = message["kind"], message["round"], message["seed"]
        self.dry_run = message["dry_run"]
        self.frozen = frozenset(frozen.arrays)
        self._channel = channel
        self._id = message["id"]
        self._frozen = frozen
        self._lr_factor = float(message["lr_factor"])
        self._lr_factor_read = False
        self._weights_read = False
        self._replied = False
        self._unshared: set[str] = set()
        self._received = channel.receive_tensors(message["weights"])
        self._weights: dict[str, Array] | None = dict(sorted({**frozen.arrays, **self._received}.items()))
        self._state = _state.unpack(message["values"], channel.receive_tensors(message["state"]))

    @property
    def weights(self) -> dict[str, Array]:
        """Writable arrays by name, the frozen ones included. Floats are float32."""
        self._weights_read = True
        return self._held()

    @property
    def state(self) -> Any:
        """The `state` of this party's last training reply that counted, or else an empty dict."""
        self._held()
        return self._state

    @property
    def lr_factor(self) -> float:
        """What the job's schedule multiplies the learning rate by in this round."""
        self._lr_factor_read = True
        return self._lr_factor

    def load_into(self, model: torch.nn.Module, *, strict: bool = True) -> None:
        """Copies the weights into a PyTorch model, and turns off the gradients of the frozen ones.

        Without `strict`, the model may have more tensors than the job. They are neither loaded nor sent.
        """
        from ._torch import load

        with self._channel.reporting():
            self._unshared |= load(model, self.weights, self.frozen, strict)

    def reply(
        self,
        *,
        rows: SupportsIndex,
        weights: Mapping[str, object] | None = None,
        loss: SupportsFloat | None = None,
        measures: Mapping[str, SupportsFloat] | None = None,
        state: object = None,
    ) -> None:
        """Answers the task. `loss` and `measures` are means over the party's `rows`.

        `weights` and `state` are sent only after training. Under torchrun, rank 0's reply is the party's.
        """
        with self._channel.reporting():
            if self._replied:
                raise EntenteError(f"The script replied twice to {self._title}. Call task.reply() once for each task.")
            message: dict[str, object] = {"type": "reply", "id": self._id, "rows": _count(rows)}
            if loss is not None:
                message["loss"] = _number("loss", loss)
            if measures:
                message["measures"] = {
                    str(name): _number(f'The measure "{name}"', value) for name, value in measures.items()
                }
            trained: dict[str, Tensor] = {}
            kept: list[Tensor] = []
            if self.kind == "train":
                trained = self._trained(weights)
                if state is not None:
                    message["values"], kept = _state.pack(state)
                dtypes = {name: wire_dtype(tensor, self._received.get(name)) for name, tensor in trained.items()}
                message["weights"] = [spec(name, dtypes[name], tensor) for name, tensor in trained.items()]
                message["state"] = [
                    {"name": str(index), "dtype": "uint8", "shape": [_state.size(tensor)]}
                    for index, tensor in enumerate(kept)
                ]
            if not self._weights_read and _count(rows) > 0:
                raise EntenteError(
                    f"The script replied to {self._title} without reading its weights, so the reply is not about the "
                    "federation's model. Call task.load_into(model), or read task.weights, for each task."
                )
        self._replied = True
        # One tensor is converted at a time, so a model on a GPU or in half precision is never copied whole.
        arrays = (to_array(tensor, dtypes[name]) for name, tensor in trained.items())
        self._channel.send(message, chain(arrays, map(_state.raw, kept)))

    @property
    def _title(self) -> str:
        return f'the "{self.kind}" task of round {self.round}'

    def _held(self) -> dict[str, Array]:
        if self._weights is None:
            raise EntenteError("A task lets go of its weights and state when the next one arrives. Read them before.")
        return self._weights

    def _trained(self, weights: object) -> dict[str, Tensor]:
        """The tensors to send, under the job's names. A name that the job lacks goes on, for the client to refuse."""
        if weights is None:
            raise EntenteError(f"The reply to {self._title} has no weights. Pass them as task.reply(weights=...).")
        if self._lr_factor != 1 and not self._lr_factor_read:
            raise EntenteError(
                f"The job scales the learning rate by {self._lr_factor:g} in round {self.round}, but the script never "
                "read lr_factor. Multiply its learning rate by that, or take the schedule out of the job."
            )
        given = as_tensors(weights)
        known = self._received.keys() | self.frozen
        matched, with_ties, plain = (
            match_names(given, known),
            match_names(given, known, ties(given)),
            plain_names(given),
        )
        named = {job_name: given[name] for name, job_name in matched.items()}
        self._frozen.check(named)
        unknown = {name: given[name] for name in given if name not in with_ties and plain[name] not in self._unshared}
        return {name: tensor for name, tensor in {**unknown, **named}.items() if name not in self.frozen}

    def _check_replied(self) -> None:
        if not self._replied:
            raise EntenteError(
                f"The script asked for the next task without replying to {self._title}. Call task.reply() for each "
                "task, with rows=0 if there is nothing to validate on."
            )

    def _release(self) -> None:
        """The script's loop still holds this task while the next one is read, which would cost a copy of the model."""
        self._weights, self._received, self._state = None, {}, None


def _count(rows: SupportsIndex) -> int:
    try:
        return rows.__index__()
    except (AttributeError, TypeError):
        raise EntenteError(f"rows must be an integer, but is a {type(rows).__name__}.") from None


def _number(what: str, value: Any) -> float | None:
    """JSON has no NaN. The client reads null as a number that is not finite."""
    try:
        number = float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        raise EntenteError(f"{what} must be one number, but is a {type(value).__name__}.") from None
    return number if math.isfinite(number) else None

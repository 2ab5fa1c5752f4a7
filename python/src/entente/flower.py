"""Runs a Flower NumPyClient as it is. See docs/coming-from-flower.md."""

from __future__ import annotations

import numbers
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ._errors import EntenteError, some
from ._party import Party, connect
from ._task import Task
from ._tensors import Array, as_tensors, match_names, ties

__all__ = ["NumPyClient", "run"]


class NumPyClient(Protocol):
    """The methods of flwr.client.NumPyClient that are called."""

    def get_parameters(self, config: dict[str, Any]) -> list[Array]: ...

    def fit(self, parameters: list[Array], config: dict[str, Any]) -> tuple[list[Array], int, dict[str, Any]]: ...

    def evaluate(self, parameters: list[Array], config: dict[str, Any]) -> tuple[float, int, dict[str, Any]]: ...


def run(client: NumPyClient | Callable[[Party], Any], names: Collection[str] | None = None) -> None:
    """Answers every task with a NumPyClient, or with the one that a function of the party returns.

    Flower's weights are a list, and a job's have names. `names` gives them in the list's order, and may be the model's
    state_dict(), which also shows which are tied. Without it they are arr_0, arr_1 and so on.
    """
    party = connect(lambda: adapter.initial_weights())
    with party._channel.reporting():
        adapter = _Adapter(party, client(party) if callable(client) else client, names)
    for task in party:
        with party._channel.reporting():
            reply = adapter.fit(task) if task.kind == "train" else adapter.evaluate(task)
        task.reply(**reply)
        del reply


class _Config(dict[str, Any]):
    """Notes whether the client reads lr_factor, so that it cannot ignore a job's schedule unseen."""

    def __init__(self, party: Party, task: Task) -> None:
        super().__init__({"server_round": task.round, "seed": task.seed, **party.config, "lr_factor": task._lr_factor})
        self._task = task

    def __getitem__(self, key: str) -> Any:
        return self._task.lr_factor if key == "lr_factor" else super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


class _Adapter:
    def __init__(self, party: Party, client: Any, names: Collection[str] | None) -> None:
        # A client_fn returns client.to_client(), which keeps the original.
        self._client: NumPyClient = getattr(client, "numpy_client", client)
        if not any(base.__name__ == "NumPyClient" for base in type(self._client).__mro__):
            raise EntenteError(f"entente.flower.run() needs a NumPyClient, but got a {type(client).__name__}.")
        if isinstance(names, (set, frozenset, str)):
            raise EntenteError("names must be in the order of the client's list. Pass a list, or model.state_dict().")
        self._party = party
        self._names = None if names is None else list(names)
        self._ties = ties(as_tensors(names)) if isinstance(names, Mapping) else []

    def initial_weights(self) -> dict[str, Array]:
        arrays = self._client.get_parameters(config={})
        return self._named(arrays, self._names or _positions(len(arrays)), "get_parameters") if arrays else {}

    def fit(self, task: Task) -> dict[str, Any]:
        order = self._order(task)
        arrays, rows, metrics = self._client.fit(self._parameters(task, order), _Config(self._party, task))
        weights = {order[name]: array for name, array in self._named(arrays, order, "fit").items()}
        return {"weights": weights, "rows": rows, "loss": metrics.get("train_loss", metrics.get("loss"))}

    def evaluate(self, task: Task) -> dict[str, Any]:
        loss, rows, metrics = self._client.evaluate(
            self._parameters(task, self._order(task)), _Config(self._party, task)
        )
        measures = {
            name: value for name, value in metrics.items() if isinstance(value, numbers.Real) and name != "loss"
        }
        return {"rows": rows, "loss": loss, "measures": measures}

    def _order(self, task: Task) -> dict[str, str]:
        """The job's name for each place in the client's list."""
        names = self._names or _positions(len(task.weights))
        matched = match_names(names, task.weights, self._ties)
        unplaced = sorted(task.weights.keys() - matched.values())
        if unplaced and self._names is None:
            raise EntenteError(
                f"The job's weights have names, such as {some(unplaced)}, and their order in the client's list is not "
                "known. Give it with entente.flower.run(client, names=model.state_dict())."
            )
        if differing := unplaced + [name for name in names if name not in matched]:
            raise EntenteError(f"names and the job's weights differ in {some(differing)}. Build the job's model.")
        return {name: matched[name] for name in names}

    @cached_property
    def _layout(self) -> list[tuple[tuple[int, ...], np.dtype[Any]]]:
        """The shapes and types that the client expects, if it says."""
        try:
            return [(np.shape(array), np.asarray(array).dtype) for array in self._client.get_parameters(config={})]
        except Exception as error:  # noqa: BLE001
            # Flower does not ask a client whose server has starting weights, so some cannot answer before fit().
            warnings.warn(f"get_parameters() raised {error!r}, so floats are passed as float32.", stacklevel=1)
            return []

    def _parameters(self, task: Task, order: Mapping[str, str]) -> list[Array]:
        # Flower gives each place an array of its own, even for tied weights.
        places = Counter(order.values())
        arrays = [task.weights[known].copy() if places[known] > 1 else task.weights[known] for known in order.values()]
        if not self._layout:
            return arrays
        if len(self._layout) != len(arrays):
            raise EntenteError(
                f"The client's get_parameters() has {len(self._layout)} arrays, and the job {len(arrays)}. "
                "Build the job's model."
            )
        for place, (known, array, (shape, _)) in enumerate(zip(order.values(), arrays, self._layout)):
            if array.shape != shape:
                raise EntenteError(
                    f'"{known}" has the shape {list(array.shape)}, but array {place} of get_parameters() has '
                    f"{list(shape)}. Check the model, and the order of names."
                )
        return [array.astype(dtype, copy=False) for array, (_, dtype) in zip(arrays, self._layout)]

    @staticmethod
    def _named(arrays: list[Array], names: Collection[str], method: str) -> dict[str, Array]:
        if len(arrays) != len(names):
            raise EntenteError(f"The client's {method}() returned {len(arrays)} arrays for {len(names)} names.")
        return dict(zip(names, arrays))


def _positions(count: int) -> list[str]:
    return [f"arr_{place}" for place in range(count)]

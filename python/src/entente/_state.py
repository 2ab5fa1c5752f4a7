"""A script's state as a JSON tree and raw bytes, so that loading it can run no code."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._errors import EntenteError
from ._tensors import Array, Tensor, bytes_of, is_torch

_SEQUENCES = {"list": list, "tuple": tuple, "set": set}


def pack(state: object) -> tuple[dict[str, str], list[Tensor]]:
    """The tree stays text, because the client's JSON would round large integers and turn 1.0 into 1."""
    tensors: list[Tensor] = []

    def keep(kind: str, tensor: Tensor, dtype: str) -> list[object]:
        tensors.append(tensor)
        return [kind, str(len(tensors) - 1), dtype, list(tensor.shape)]

    def node(value: object, path: str) -> object:
        if is_torch(value) and str(value.layout) == "torch.strided" and not value.is_quantized:
            return keep("torch", value, str(value.dtype).removeprefix("torch."))
        if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufcU":
            return keep("array" if isinstance(value, np.ndarray) else "scalar", np.asarray(value), value.dtype.str)
        if isinstance(value, bytes):
            return keep("bytes", np.frombuffer(value, np.uint8), "uint8")
        if value is None or isinstance(value, (int, float, str)):
            return value
        if isinstance(value, Mapping):
            pairs = [[node(key, path), node(item, f"{path}[{key!r}]")] for key, item in value.items()]
            return ["counter" if isinstance(value, Counter) else "dict", *pairs]
        for kind, sequence in _SEQUENCES.items():
            if isinstance(value, sequence):
                return [kind, *(node(item, f"{path}[{index}]") for index, item in enumerate(value))]
        raise EntenteError(
            f"{path} is a {type(value).__name__}, which cannot be kept. "
            "State may hold dense tensors, arrays, numbers, strings, bytes and None, in dicts, lists, tuples and sets."
        )

    return {"tree": json.dumps(node(state, "state"))}, tensors


def size(tensor: Tensor) -> int:
    return tensor.numel() * tensor.element_size() if is_torch(tensor) else np.asarray(tensor).nbytes


def raw(tensor: Tensor) -> Array:
    if not is_torch(tensor):
        return bytes_of(np.asarray(tensor))
    import torch

    flat = tensor.detach().cpu().reshape(-1)
    # A tensor of one element or none counts as contiguous whatever its stride, which view() minds.
    return flat.contiguous().as_strided(flat.shape, [1]).view(torch.uint8).numpy()


def unpack(values: Mapping[str, str], tensors: Mapping[str, Array]) -> Any:
    def value(node: Any) -> Any:
        if not isinstance(node, list):
            return node
        kind, *items = node
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](map(value, items))
        if kind in ("dict", "counter"):
            mapping = {value(key): value(item) for key, item in items}
            return Counter(mapping) if kind == "counter" else mapping
        name, dtype, shape = items
        if kind == "torch":
            import torch

            if 0 in shape:
                return torch.empty(shape, dtype=getattr(torch, dtype))
            return torch.from_numpy(tensors[name]).view(getattr(torch, dtype)).reshape(shape)
        array = tensors[name].view(dtype).reshape(shape)
        return array.tobytes() if kind == "bytes" else array[()] if kind == "scalar" else array

    return value(json.loads(values["tree"])) if values else {}

"""Arrays and PyTorch tensors as the client takes them. PyTorch is used only if the script has imported it."""

from __future__ import annotations

import sys
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._errors import EntenteError

if TYPE_CHECKING:
    import torch
    from typing_extensions import TypeAlias, TypeGuard

Array = NDArray[Any]
Tensor: TypeAlias = "Array | torch.Tensor"


def is_torch(value: object) -> TypeGuard[torch.Tensor]:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def bytes_of(array: Array) -> Array:
    """An array's bytes in C order. They are its own memory, if that is contiguous."""
    return array.ravel().view(np.uint8)


def as_tensors(weights: object) -> dict[str, Tensor]:
    if not isinstance(weights, Mapping):
        raise EntenteError(
            f"The weights must map names to tensors, as model.state_dict() does, but are a {type(weights).__name__}."
        )
    tensors: dict[str, Tensor] = {}
    for name, value in weights.items():
        if not isinstance(name, str):
            raise EntenteError(f"The name of a weight must be a string, but one is {name!r}.")
        if is_torch(value):
            usable = str(value.layout) == "torch.strided" and not (
                value.is_complex() or value.is_quantized or value.is_meta or hasattr(value, "device_mesh")
            )
        elif name.endswith("_extra_state"):  # A module's own record, which need not be numbers.
            continue
        else:
            value = np.asarray(value)
            usable = value.dtype.kind in "biuf"
        if not usable:
            raise EntenteError(f'"{name}" is not a whole, dense tensor of real numbers. Convert it, or leave it out.')
        tensors[name] = value
    return tensors


def wire_dtype(tensor: Tensor, wanted: Array | None = None) -> str:
    """The type in which a tensor travels. Floats never pass as integers: the client names that mistake."""
    dtype = str(tensor.dtype).removeprefix("torch.") if is_torch(tensor) else np.asarray(tensor).dtype.name
    if "float" in dtype:
        return "float32"
    if wanted is not None:
        return str(wanted.dtype.name)
    return {"bool": "uint8", "uint8": "uint8", "int64": "int64", "uint32": "int64", "uint64": "int64"}.get(
        dtype, "int32"
    )


def to_array(tensor: Tensor, dtype: str) -> Array:
    """Copies only what has another type, or is not in main memory."""
    if is_torch(tensor):
        tensor = tensor.detach().cpu().to(getattr(sys.modules["torch"], dtype)).numpy()
    return np.asarray(tensor, np.dtype(dtype).newbyteorder("<"))


def holds(tensor: Tensor, array: Array) -> bool:
    """Whether a tensor is an array's values, as nearly as its own type allows."""
    if is_torch(tensor):
        return bool(tensor.detach().cpu().equal(sys.modules["torch"].from_numpy(array).to(tensor.dtype)))
    given = np.asarray(tensor)
    return np.array_equal(given, array.astype(given.dtype, copy=False))


def ties(tensors: Mapping[str, Tensor]) -> list[list[str]]:
    """Groups the names that are one PyTorch tensor."""
    groups: dict[Hashable, list[str]] = {}
    for name, tensor in tensors.items():
        key: Hashable = name
        if is_torch(tensor) and tensor.numel():
            key = tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
        groups.setdefault(key, []).append(name)
    return list(groups.values())


def plain_names(names: Collection[str]) -> dict[str, str]:
    """Each name without what torch.compile and DistributedDataParallel add to it."""
    plain = [".".join(part for part in name.split(".") if part != "_orig_mod") for name in names]
    while plain and all(name.startswith("module.") for name in plain):
        plain = [name.removeprefix("module.") for name in plain]
    return dict(zip(names, plain))


def match_names(own: Collection[str], known: Collection[str], tied: Iterable[list[str]] = ()) -> dict[str, str]:
    """The job's name for each of a script's names that has one, or is tied to one that has."""
    by_plain = {plain: name for name, plain in plain_names(known).items()}
    matched = {name: by_plain[plain] for name, plain in plain_names(own).items() if plain in by_plain}
    for group in tied:
        kept = next((matched[name] for name in group if name in matched), None)
        if kept is not None:
            for name in group:
                matched.setdefault(name, kept)
    return matched


def spec(name: str, dtype: str, tensor: Tensor) -> dict[str, object]:
    return {"name": name, "dtype": dtype, "shape": list(tensor.shape)}

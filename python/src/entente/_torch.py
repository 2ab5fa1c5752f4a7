"""Loads a task's weights into a PyTorch model."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import torch
from torch.nn.parallel import DistributedDataParallel

from ._errors import EntenteError, some
from ._tensors import Array, as_tensors, match_names, plain_names, ties


def load(model: torch.nn.Module, weights: Mapping[str, Array], frozen: Collection[str], strict: bool) -> set[str]:
    """Returns the model's plain names that the job does not have: tied ones, and those that stay as they are."""
    own = as_tensors(model.state_dict(keep_vars=True))
    matched = match_names(own, weights, ties(own))
    if unused := sorted(weights.keys() - matched.values()):
        raise EntenteError(f"The job's weights have {some(unused)}, which the model lacks. Build the job's model.")
    if strict and (missing := [name for name in own if name not in matched]):
        raise EntenteError(
            f"The model has {some(missing)}, which the job's weights lack. "
            "Build the job's model, or keep these to this party with load_into(model, strict=False)."
        )
    for name, known in matched.items():
        tensor, shape = own[name], weights[known].shape
        if tuple(tensor.shape) != shape:
            raise EntenteError(
                f'"{known}" has the shape {list(shape)} in the job and {list(tensor.shape)} in the model. '
                "Build the job's model."
            )
        if known in frozen and isinstance(tensor, torch.Tensor) and tensor.requires_grad:
            if any(
                isinstance(part, DistributedDataParallel) and not part.find_unused_parameters
                for part in model.modules()
            ):
                raise EntenteError(
                    f'The job freezes "{known}", but DistributedDataParallel would wait for its gradient. '
                    "Freeze it before you wrap the model, or pass find_unused_parameters=True."
                )
            tensor.requires_grad_(False)
            tensor.grad = None
    model.load_state_dict({name: torch.from_numpy(weights[known]) for name, known in matched.items()}, strict=False)
    return set(plain_names(own).values()) - set(plain_names(weights).values())

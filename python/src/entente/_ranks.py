"""Several processes of one party, as torchrun starts them."""

from __future__ import annotations

import atexit
import os
import signal
import threading
import time
from collections.abc import Callable
from datetime import timedelta

from ._tensors import Array

# Read on import: by the time of connect(), the launcher may be gone.
_LAUNCHER = os.getppid()


def rank_and_world_size() -> tuple[int, int]:
    if "RANK" not in os.environ or "WORLD_SIZE" not in os.environ:
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def end_with_launcher() -> None:
    """torchrun gives each rank a session of its own, which the client's signals do not reach."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return

    def watch() -> None:
        while os.getppid() == _LAUNCHER:
            time.sleep(0.2)
        # The negative id takes the rank's own children with it.
        os.kill(-os.getpid() if os.getpgrp() == os.getpid() else os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, name="entente-launcher-watch", daemon=True).start()


def open_broadcast() -> Callable[[Array], None]:
    """Returns a function that fills an array at every rank with rank 0's."""
    import torch
    import torch.distributed as dist

    def leave() -> None:
        if dist.is_initialized():
            dist.destroy_process_group()

    if not dist.is_initialized():
        dist.init_process_group()
        atexit.register(leave)
    # A group of our own, because tasks are in main memory, and the next one may be days away.
    group = dist.new_group(backend="gloo", timeout=timedelta(days=365))

    def broadcast(array: Array) -> None:
        dist.broadcast(torch.from_numpy(array), src=0, group=group)

    return broadcast

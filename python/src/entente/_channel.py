"""Messages to and from the client: a 32-bit length, that much JSON, then the bytes of the tensors that it lists."""

from __future__ import annotations

import json
import math
import os
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import Any

import numpy as np

from ._errors import EntenteError
from ._tensors import Array, bytes_of

PROTOCOL = 1
ALIGNMENT = 64


def open_socket() -> socket.socket:
    path = os.environ.get("ENTENTE_SOCKET")
    if not path:
        raise EntenteError(
            'No Entente client started this script. Give its command to one: entente client ... --run "python train.py". '
            "The commands simulate and check take --run too."
        )
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(None)  # A script's socket.setdefaulttimeout() must not end the wait for the other parties.
    try:
        client.connect(path)
    except OSError as error:
        client.close()
        raise EntenteError(
            f"The Entente client does not answer at {path}: {error.strerror}. "
            "Only one process may call connect(), once, on the client's machine."
        ) from None
    return client


class Channel:
    """Under torchrun only rank 0 has a socket, and `share` copies what it reads to the other ranks."""

    def __init__(self, client: socket.socket | None, share: Callable[[Array], None] | None) -> None:
        self._client = client
        self._share = share

    def receive(self) -> dict[str, Any]:
        length = int(self._read([], "uint32"))
        message: dict[str, Any] = json.loads(self._read([length], "uint8").tobytes())
        return message

    def receive_tensors(self, specs: Sequence[Mapping[str, Any]]) -> dict[str, Array]:
        """NumPy gives a large block huge pages, which fill far sooner than the small pages of many arrays."""
        types = [np.dtype(spec["dtype"]).newbyteorder("<") for spec in specs]
        sizes = [math.prod(spec["shape"]) * dtype.itemsize for spec, dtype in zip(specs, types)]
        starts = [0, *accumulate(size + -size % ALIGNMENT for size in sizes)]
        block = np.empty(starts[-1], np.uint8)
        return {
            spec["name"]: self._fill(block[start : start + size].view(dtype).reshape(spec["shape"]))
            for spec, dtype, start, size in zip(specs, types, starts, sizes)
        }

    def send(self, message: Mapping[str, object], tensors: Iterable[Array] = ()) -> None:
        if self._client is None:
            return
        text = json.dumps(message, allow_nan=False).encode()
        with _connected():
            self._client.sendall(len(text).to_bytes(4, "little") + text)
            for tensor in tensors:
                self._client.sendall(bytes_of(tensor).data)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Tells the client of a misuse, so that it stops instead of starting the script again."""
        try:
            yield
        except EntenteError as error:
            with suppress(EntenteError):
                self.send({"type": "fault", "message": str(error)})
            raise

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None

    def _read(self, shape: list[int], dtype: str) -> Array:
        return self._fill(np.empty(shape, np.dtype(dtype).newbyteorder("<")))

    def _fill(self, array: Array) -> Array:
        rest = bytes_of(array).data
        with _connected():
            while self._client is not None and rest:
                count = self._client.recv_into(rest, min(len(rest), 1 << 30), socket.MSG_WAITALL)
                if count == 0:
                    raise ConnectionResetError
                rest = rest[count:]
        if self._share is not None and array.size:
            self._share(bytes_of(array))
        return array


@contextmanager
def _connected() -> Iterator[None]:
    try:
        yield
    except ConnectionError:
        raise EntenteError("The Entente client has closed the connection. Its log says why.") from None

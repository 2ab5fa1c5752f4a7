"""Returns what it gets: through the helper, or with SOCKET and BYTES as bare bytes."""

import re
import socket
import sys
from pathlib import Path


def peak_bytes() -> int:
    """getrusage would start from the peak of the process that forked this one."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


if len(sys.argv) > 1:
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(sys.argv[1])
        model = bytearray(int(sys.argv[2]))
        while client.recv_into(model, len(model), socket.MSG_WAITALL):
            client.sendall(model)
else:
    import entente

    before = peak_bytes()
    for task in entente.connect():
        task.reply(weights=task.weights, rows=1, loss=0, measures={"grown": peak_bytes() - before})

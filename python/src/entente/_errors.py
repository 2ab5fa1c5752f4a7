from collections.abc import Iterable


class EntenteError(RuntimeError):
    """The script misused the helper, or has no client to talk to."""


def some(names: Iterable[str]) -> str:
    """Lists a few names in a message."""
    quoted = [f'"{name}"' for name in names]
    return ", ".join(quoted[:3]) + (f" and {len(quoted) - 3} more" if len(quoted) > 3 else "")

"""Lets a site's own training script take part in an Entente federation. See docs/python.md.

party = entente.connect()
for task in party:
    task.load_into(model)
    ...
    task.reply(weights=model.state_dict(), rows=rows, loss=loss)
"""

from ._errors import EntenteError
from ._party import Party, connect
from ._task import Task

__all__ = ["EntenteError", "Party", "Task", "connect"]

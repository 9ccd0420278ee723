"""The header keys of a message, under ecCodes' names."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from gribzarr import _core
from gribzarr.errors import UsageError

if TYPE_CHECKING:
    from typing_extensions import Buffer


def keys(message: Buffer, *, field: int | None = None) -> dict[str, Any]:
    """The header keys of one GRIB message, by their ecCodes names, with None for "missing".

    Args:
        message: The message, as bytes or any other buffer.
        field: Which field of a message that has several, counted from 0.
    """
    fields = _core.message_keys(message)
    if field not in range(len(fields)) and (field is not None or len(fields) > 1):
        raise UsageError(
            f"the message has {len(fields)} fields; choose one with field=0 to {len(fields) - 1}"
        )
    found: dict[str, Any] = json.loads(fields[field or 0])
    return found

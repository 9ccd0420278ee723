"""Header keys under ecCodes' names, and chosen fields as a GRIB file."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from gribzarr import _core
from gribzarr._open import Collection, Location, locations, open_reader, options_json
from gribzarr.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd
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


def table(reader: _core.Reader, names: str | Iterable[str] | None, filters: dict[str, Any]) -> pd.DataFrame:
    import pandas as pd

    wanted = names.replace(",", " ").split() if isinstance(names, str) else list(names or ())
    rows = json.loads(_core.field_keys(reader, wanted, options_json(filters)))
    for name in wanted:
        if rows and not any(name in row for row in rows):
            raise UsageError(f"no field has a key {name!r}; keys() with no names gives those there are")
    return pd.DataFrame(rows, columns=wanted or None)


def extract(sources: Collection, output: Location, *, overwrite: bool = False, **options: Any) -> int:
    """Copy chosen fields into a new GRIB file, one message each, and return their number.

    Args:
        sources: GRIB files, folders, globs and URLs; or an index.
        output: The local file to write. It appears whole or not at all.
        overwrite: Whether to replace the output if it exists. A source is never replaced.
        **options: Those of `gribzarr.index`, whose filters choose the fields.
    """
    return _core.extract(open_reader(sources, options), locations([output])[0], overwrite)

"""The codec for Zarr v2, which finds it through numcodecs."""

from __future__ import annotations

import json
from typing import Any, NoReturn

from numcodecs.abc import Codec
from numcodecs.compat import ndarray_copy

from gribzarr import _core
from gribzarr.errors import UsageError


class ReadOnlyNumcodec(Codec):  # type: ignore[misc]
    """A codec that cannot encode."""

    def encode(self, buf: Any) -> NoReturn:
        raise UsageError(
            "a GRIB codec only reads; write an ordinary store with ds.drop_encoding().to_zarr(...)"
        )


class GribzarrNumcodec(ReadOnlyNumcodec):
    """Decodes a chunk that is one GRIB field. `docs/codec.md` gives its configuration."""

    codec_id = "gribzarr"

    def __init__(self, **configuration: Any) -> None:
        self._decoder = _core.Decoder(json.dumps(configuration))
        # numcodecs takes a codec's public attributes for its configuration.
        self.__dict__.update(configuration)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_config, ({key: value for key, value in self.get_config().items() if key != "id"},)

    def decode(self, buf: Any, out: Any = None) -> Any:
        return ndarray_copy(self._decoder.decode_whole(buf), out)

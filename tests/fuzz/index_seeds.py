"""Write first inputs for the `index` target: `python index_seeds.py OUTPUT`."""

import io
import json
import sys
import tempfile
from pathlib import Path

import eccodes
import pyarrow as pa
import pyarrow.parquet as pq
from seeds import write

import gribzarr

SEPARATOR = b"=piece="
COLLECTIONS = [
    [{}],
    [{"step": step, "level": level} for step in (0, 6) for level in (500, 850)],
    [{"dataDate": 20240101 + day, "stepType": "accum", "stepRange": "0-6"} for day in range(2)],
    [{"productDefinitionTemplateNumber": 1, "number": member} for member in range(3)],
]


def message(keys: dict[str, int | str]) -> bytes:
    handle = eccodes.codes_grib_new_from_samples("regular_ll_pl_grib2")
    for key, value in keys.items():
        eccodes.codes_set(handle, key, value)
    return bytes(eccodes.codes_get_message(handle))


def plain(table: Path) -> bytes:
    """The table with its numbers as they are, so that one mutation changes one of them."""
    output = io.BytesIO()
    pq.write_table(pq.read_table(table), output, compression="none", use_dictionary=False, store_schema=False)
    return output.getvalue()


def main(output: Path) -> None:
    for collection in COLLECTIONS:
        with tempfile.TemporaryDirectory() as folder:
            source, index = Path(folder, "source.grib"), Path(folder, "index")
            source.write_bytes(b"".join(map(message, collection)))
            gribzarr.index(source, index)
            name = json.loads((index / "gribzarr.json").read_text())["snapshot"]
            snapshot = pa.input_stream(index / name, compression="zstd").read()
            part = json.loads(snapshot)["parts"]["tail"][0]
            tables = [index / part[table]["name"] for table in ("fields_table", "files_table")]
            for form in plain, Path.read_bytes:
                write(output / "index", SEPARATOR.join([snapshot, *map(form, tables), source.read_bytes()]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""`gribzarr serve` as a child process, and a small archive for it."""

import contextlib
import json
import subprocess
import sys

import numpy as np
from fixtures import message, ramp, reference, write

STEPS, LEVELS = (0, 6, 12), (850, 500)
ABSENT = (6, 500)


def archive(folder):
    """Writes `t` with one absent field and one missing point. Gives ecCodes' values of it."""
    expected = np.full((1, len(STEPS), len(LEVELS), 5, 8), np.nan, "f4")
    for row, step in enumerate(STEPS):
        for column, level in enumerate(LEVELS):
            if (step, level) != ABSENT:
                values = ramp(10 * step + level)
                values[2, 3] = np.nan
                field = message(values, step=step, level=level)
                write(folder / f"f{step:03}.{level}.grib2", field)
                expected[0, row, column] = reference(field).reshape(5, 8)
    return expected


@contextlib.contextmanager
def serving(*arguments, **options):
    """Runs a server on a free port. Gives its process, with `url` and `v2_url` added."""
    line = [sys.executable, "-m", "gribzarr", "serve", *map(str, arguments), "--port=0", "--json"]
    pipe = subprocess.PIPE
    with subprocess.Popen(line, stdout=pipe, stderr=pipe, encoding="utf-8", **options) as server:
        try:
            report = ""
            while (text := server.stdout.readline()) not in ("}\n", ""):
                report += text
            assert text, server.stderr.read()
            vars(server).update(json.loads(report + text))
            yield server
        finally:
            server.kill()

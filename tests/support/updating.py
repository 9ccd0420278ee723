"""What the tests of updates share."""

import datetime as dt
import functools
from concurrent.futures import Executor, Future

import pytest
from conftest import open_by_engine
from fixtures import message

import gribzarr

ignore_problems = pytest.mark.filterwarnings("ignore::gribzarr.errors.GribzarrWarning")
template = functools.cache(message)


def field(hour=0, value=1, **keys):
    """`message(value)` at some hours into 2026, made quickly enough for thousands of files."""
    time, encoded = dt.datetime(2026, 1, 1) + dt.timedelta(hours=hour), bytearray(template(value, **keys))
    encoded[28:33] = time.year.to_bytes(2) + bytes([time.month, time.day, time.hour])
    return bytes(encoded)


def values(index):
    """The first value of each field of each variable."""
    return {name: array[..., 0, 0].values.ravel().tolist() for name, array in open_by_engine(index).items()}


def update(*arguments, **options):
    """The counts of changes that are not 0."""
    return {kind: count for kind, count in gribzarr.index(*arguments, **options).changes.items() if count}


class Meanwhile(Executor):
    """Scans in this thread, and calls `before` or `after` around each task with the task's number."""

    def __init__(self, before=None, after=None):
        self.before, self.after, self.tasks = before, after, 0

    def submit(self, scan, task):
        future = Future()
        if self.before:
            self.before(self.tasks)
        future.set_result(scan(task))
        if self.after:
            self.after(self.tasks)
        self.tasks += 1
        return future


def once(action):
    """For `Meanwhile`: does `action` at the first task."""
    return lambda task: task == 0 and action()

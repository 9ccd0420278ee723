"""Running Rust off zarr's event loop, which all of a process's reads share."""

from __future__ import annotations

import asyncio
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# Most of these wait, on a network or on Rust's pool, so there are more of them than cores.
_WAITING_THREADS = 64


@functools.lru_cache(maxsize=1)
def _executor(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(_WAITING_THREADS, thread_name_prefix="gribzarr")


async def off_loop(work: Callable[[], T], is_quick: bool = False) -> T:
    """Run `work` on a thread, unless it takes less time than waking one."""
    if is_quick:
        return work()
    return await asyncio.get_running_loop().run_in_executor(_executor(os.getpid()), work)

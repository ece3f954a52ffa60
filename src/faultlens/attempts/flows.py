"""Tells tasks and threads apart. Attempts in one such flow follow each other."""

from __future__ import annotations

import asyncio
import contextlib
import sys
import threading


def current_flow() -> object:
    if loop := asyncio._get_running_loop():
        return id(asyncio.current_task(loop))
    if trio := sys.modules.get("trio"):
        with contextlib.suppress(RuntimeError):  # it is imported, but not running here
            return id(trio.lowlevel.current_task())
    return threading.get_ident()

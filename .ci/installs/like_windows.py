"""A pytest plugin that gives Linux some of Windows' rules, and takes the store's Windows branches.

The clock ticks 64 times a second, a file that this process has open cannot be renamed or deleted,
and text needs a named encoding.
"""

import errno
import os
import time
from contextlib import suppress

import pytest

from context_lab.storage import erasure, journal

TICK = 15_625_000  # nanoseconds


class _WindowsOs:
    name = "nt"

    def __getattr__(self, name):
        return getattr(os, name)


def _list_open_files():
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            yield os.readlink(f"/proc/self/fd/{descriptor}")


def _reject_open_files(operation):
    def guarded(*paths, **options):
        if not options and not {*map(os.path.abspath, paths)}.isdisjoint(_list_open_files()):
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        return operation(*paths, **options)

    return guarded


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "error::EncodingWarning:context_lab")


@pytest.fixture(autouse=True)
def windows_rules(monkeypatch):
    real_time_ns = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real_time_ns() // TICK * TICK)
    monkeypatch.setattr(time, "time", lambda: time.time_ns() / 1e9)
    for name in ("rename", "replace", "unlink", "remove"):
        monkeypatch.setattr(os, name, _reject_open_files(getattr(os, name)))
    for module in (erasure, journal):
        monkeypatch.setattr(module, "os", _WindowsOs())

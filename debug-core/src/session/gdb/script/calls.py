"""Abandons the functions that the user has called before gdb lets go: each would return to a trap on the stack."""

from __future__ import annotations

import gdb


def _gdbside_abandon_calls(_event: object = None) -> None:
    if not gdb.execute("maint print dummy-frames", to_string=True):
        return
    for thread in (thread for inferior in gdb.inferiors() for thread in inferior.threads() if thread.is_stopped()):
        thread.switch()
        called, frame = None, gdb.newest_frame()
        while (older := frame.older()) is not None:
            if older.type() == gdb.DUMMY_FRAME:
                called = frame
            frame = older
        if called is not None:
            called.select()
            gdb.execute("return", to_string=True)


gdb.events.gdb_exiting.connect(_gdbside_abandon_calls)
gdb.execute("define hook-detach\npython _gdbside_abandon_calls()\nend")

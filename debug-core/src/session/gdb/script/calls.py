"""Abandons the functions that the user has called before gdb lets go: each would return to a trap on the stack."""

from __future__ import annotations

import gdb


def _gdbside_abandon_calls(_event: object = None) -> None:
    calls = gdb.execute("maint print dummy-frames", to_string=True)
    if not calls:
        return
    import re

    # Unwinding every thread could take longer than a session's end may. Each version spells a thread in its own way.
    callers = {int(number) for name in re.findall(r"ptid=(.*)", calls) for number in re.findall(r"\b\d+\b", name)}
    threads = (thread for inferior in gdb.inferiors() for thread in inferior.threads())
    for thread in (thread for thread in threads if thread.is_stopped() and thread.ptid[1] in callers):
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

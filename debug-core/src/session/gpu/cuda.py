"""Readies cuda-gdb for its detach, which calls a function in the selected thread of the program."""

from __future__ import annotations

import gdb


def _gdbside_leaving(_event: object = None) -> None:
    """That call unloads the driver's debugging library, so a thread that is inside it would crash on its return."""
    import contextlib

    def is_inside_library() -> bool:
        frame: gdb.Frame | None = gdb.newest_frame()
        for _ in range(64):
            if frame is None:
                break
            if "libcudadebugger" in (gdb.solib_name(frame.pc()) or ""):
                return True
            frame = frame.older()
        return False

    gdb.execute("handle SIGSTOP nostop noprint nopass", to_string=True)
    # The driver's own threads, which it names `cuda0000…`, only wait.
    threads = sorted(
        gdb.selected_inferior().threads(), key=lambda it: (not (it.name or "").startswith("cuda0"), it.num)
    )
    for thread in threads:
        with contextlib.suppress(gdb.error):
            gdb.execute(f"with suppress-cli-notifications on -- thread {thread.num}", to_string=True)
            if not is_inside_library():
                return


# This sees every way to quit, also those that have no hook: the end of the input or of a batch, and MI.
gdb.events.gdb_exiting.connect(_gdbside_leaving)

"""Drives `gdbside attach --mi` with pygdbmi, which takes it for gdb.

Usage: pygdbmi_session.py GDBSIDE TARGET FILE LINE     TARGET runs the ticker, and LINE is in its `tick`
"""

import sys
import time
from typing import Any

from pygdbmi.gdbcontroller import GdbController

DEADLINE_SECONDS = 90


def main(gdbside: str, target: str, file: str, line: str) -> None:
    gdb = GdbController([gdbside, "attach", "--mi", target, "--nx", "--quiet", "--interpreter=mi3"])
    records: list[dict[str, Any]] = []

    def wait_for(message: str) -> Any:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while time.monotonic() < deadline:
            while records:
                record = records.pop(0)
                assert record["message"] != "error", record
                if record["message"] == message:
                    return record["payload"]
            records.extend(gdb.get_gdb_response(timeout_sec=0.05, raise_error_on_timeout=False))
        raise TimeoutError(message)

    def send(command: str, answer: str = "done") -> Any:
        gdb.write(command, read_response=False)
        return wait_for(answer)

    wait_for("stopped")
    send(f'-break-insert "{file}:{line}"')
    frame = send("-exec-continue", "stopped")["frame"]
    assert (frame["func"], frame["fullname"], frame["line"]) == ("tick", file, line), frame
    assert [frame["func"] for frame in send("-stack-list-frames")["stack"]] == ["tick", "main"]
    assert len(send("-thread-info")["threads"]) == 3
    assert send("-data-evaluate-expression per_thread")["value"] == "100"
    send("-break-delete 1")
    send("-exec-continue", "running")
    assert send("-exec-interrupt", "stopped")["signal-name"] == "SIGINT"
    send("-gdb-exit", "exit")
    assert gdb.gdb_process is not None
    assert gdb.gdb_process.wait(DEADLINE_SECONDS) == 0


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Attaches gdb-oneapi to the GPUs of the program, and lets go of them with it.

It stands in for Intel's own script, which needs a shell in the target, waits for a prompt that a batch or an editor
never shows, and quits gdb on any failure.
"""

from __future__ import annotations

import gdb


def _gdbside_intel() -> None:
    """Keeps our names out of the namespace that the user's scripts share."""
    import contextlib
    import json
    import os
    import shlex
    import subprocess
    from collections.abc import Iterator

    server = json.loads(os.environ.pop("GDBSIDE_SERVER"))

    def run(command: str) -> None:
        gdb.execute(command, to_string=True)

    def say(text: str) -> None:
        shown = "".join(letter if letter.isprintable() else " " for letter in text.strip())
        gdb.write(f"gdbside: {shown}\n", gdb.STDERR)

    @contextlib.contextmanager
    def servers_environment() -> Iterator[None]:
        own = dict(os.environ)
        os.environ.update(server["environment"])
        os.environ.pop("ZE_AFFINITY_MASK", None)
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(own)

    def complaint() -> str:
        """Of a server that dies as it starts, gdb sees only a broken connection."""
        try:
            # The toolkit is reached through a descriptor.
            ended = subprocess.run(
                server["command"], input=b"", capture_output=True, cwd="/", close_fds=False, timeout=30, check=False
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error)
        return ended.stderr.decode(errors="replace")[:500] if ended.returncode else ""

    def connect() -> None:
        with servers_environment():
            try:
                # The server refuses a working directory outside its root, as gdb's is.
                run("target extended-remote | cd / && exec " + shlex.join(server["command"]))
            except gdb.error as error:
                raise gdb.error(complaint() or str(error)) from None

    class Devices:
        """The connection to gdbserver-ze, which carries an inferior for each device or tile."""

        connection: int | None = None
        host: gdb.Inferior | None = None

        def attach(self, suffix: str) -> None:
            if self.connection is not None:
                return
            host, thread, frame = gdb.selected_inferior(), gdb.selected_thread(), gdb.selected_frame()
            was_quiet = gdb.parameter("suppress-cli-notifications")
            run("set suppress-cli-notifications on")
            run("set schedule-multiple off")
            run("add-inferior -no-connection")
            device = max(gdb.inferiors(), key=lambda inferior: inferior.num)
            try:
                run(f"inferior {device.num}")
                connect()
                run(f"with print thread-events off -- attach {host.pid}{suffix}")
                self.connection, self.host = device.connection_num, host
                # Otherwise gdb resumes a running GPU once more after each CPU breakpoint, and fails.
                run("set displaced-stepping auto")
            except gdb.error as error:
                say(f"the GPU is not attached, so only CPU code can be debugged for now: {error}")
            finally:
                thread.switch()
                frame.select()
                run(f"remove-inferiors {device.num}" if self.connection is None else "set schedule-multiple on")
                run(f"set suppress-cli-notifications {'on' if was_quiet else 'off'}")

        def detach(self) -> None:
            if self.connection is None or self.host is None:
                return
            devices = [inferior for inferior in gdb.inferiors() if inferior.connection_num == self.connection]
            self.connection = None
            run("set schedule-multiple off")
            for device in devices:
                if device.pid:
                    run(f"detach inferiors {device.num}")
            run(f"inferior {self.host.num}")
            for device in devices:
                run(f"remove-inferiors {device.num}")

    devices = Devices()

    class DriverStarted(gdb.Breakpoint):
        """Any earlier, the driver refuses a debugger. It stays, since a failed attach may work at the next context."""

        def stop(self) -> bool:
            devices.attach(" &")
            return False

    def watch_for_driver(event: gdb.NewObjFileEvent) -> None:
        if "libze_loader.so" in (event.new_objfile.filename or ""):
            gdb.events.new_objfile.disconnect(watch_for_driver)
            DriverStarted("-qualified zeContextCreate", internal=True)

    def holds_gpu(pid: int) -> bool:
        for descriptor in os.scandir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                if os.readlink(descriptor.path).startswith("/dev/dri/"):
                    return True
        return False

    def attach_if_driver_runs(_event: gdb.StopEvent) -> None:
        """The first stop is the attach to the program."""
        gdb.events.stop.disconnect(attach_if_driver_runs)
        if holds_gpu(gdb.selected_inferior().pid):
            devices.attach("")

    def detach_with_host(event: gdb.ExitedEvent) -> None:
        """The driver keeps a debug session open when its program has gone."""
        if event.inferior == devices.host:
            gdb.post_event(devices.detach)

    gdb.events.new_objfile.connect(watch_for_driver)
    gdb.events.stop.connect(attach_if_driver_runs)
    gdb.events.exited.connect(detach_with_host)


_gdbside_intel()

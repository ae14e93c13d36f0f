"""What gdbside adds to a gdb that has Python. A session works without it, only slower and with fewer comforts."""

from __future__ import annotations

import gdb


def _gdbside_prelude() -> None:
    """Keeps our names out of the namespace that the user's scripts share."""
    import os
    import re
    import sys

    def output(command: str) -> str:
        return gdb.execute(command, to_string=True) or ""

    class Lazily(gdb.Command):
        """Run a command that shows stacks, reading only the libraries that can change its answer."""

        def __init__(self) -> None:
            super().__init__("_gdbside_lazily", gdb.COMMAND_NONE)
            self.unread: set[str] | None = None

        def invoke(self, argument: str, from_tty: bool) -> None:
            if self.unread is None:
                self.unread = set(re.findall(r" No +(\S.*)$", output("info sharedlibrary"), re.MULTILINE))
                self.read({name for name in self.unread if is_always_needed(name)})
            while True:
                answer = output(argument)
                addresses = {int(digits, 16) for digits in re.findall(r"\b0x[0-9a-f]+", answer)}
                needed = self.unread & {gdb.solib_name(address) or "" for address in addresses}
                if self.unread and shows_generated_code(answer):
                    self.attach_eagerly()
                elif needed:
                    self.read(needed)
                else:
                    gdb.write(answer)
                    return

        def attach_eagerly(self) -> None:
            """gdb asks a JIT compiler for its code only as it attaches, and only if its library has been read."""
            self.unread = set()
            pid = gdb.selected_inferior().pid
            for command in ("detach", "set auto-solib-add on", f"with suppress-cli-notifications on -- attach {pid}"):
                output(command)

        def read(self, names: set[str]) -> None:
            if names and self.unread:
                self.unread -= names
                literals = (re.sub(r"([][.*^$\\])", r"\\\1", name) for name in names)
                gdb.write(output("sharedlibrary " + r"\|".join(f"^{literal}$" for literal in literals)))

    def shows_generated_code(stacks: str) -> bool:
        nameless = [int(digits, 16) for digits in re.findall(r"(0x[0-9a-f]+) in \?\? \(\)\s*$", stacks, re.MULTILINE)]
        if not nameless:
            return False
        with open(f"/proc/{gdb.selected_inferior().pid}/maps", errors="replace") as maps:
            # Executable, and either of no file or of one in memory.
            ranges = re.findall(r"^(\w+)-(\w+) ..x. \S+ \S+ (?:0 .*|.*\(deleted\))$", maps.read(), re.MULTILINE)
        return any(int(start, 16) <= address < int(end, 16) for start, end in ranges for address in nameless)

    def is_always_needed(library: str) -> bool:
        """The C library names the threads, and a script can change how any frame is shown."""
        if re.match(r"(libc|libpthread|ld-musl)[-.]", os.path.basename(library)):
            return True
        script = os.path.realpath(library) + "-gdb.py"
        sysroot = str(gdb.parameter("sysroot")).rstrip("/")
        folders = ("", "/usr/lib/debug", "/usr/share/gdb/auto-load")
        for place in (sysroot + folder + script[len(sysroot) :] for folder in folders):
            if os.path.isfile(place):
                with open(place, "rb") as text:
                    return re.search(rb"printer|filter|unwind|register", text.read(), re.IGNORECASE) is not None
        return False

    class Pipe(gdb.Command):
        """Send the output of a gdb command to a shell command.
        Usage: pipe [-d DELIMITER] COMMAND | SHELL_COMMAND"""

        def invoke(self, argument: str, from_tty: bool) -> None:
            import subprocess

            delimiter = "|"
            option = re.match(r"-d +(\S+)", argument)
            if option:
                delimiter, argument = option[1], argument[option.end() :]
            command, _, script = (part.strip() for part in argument.partition(delimiter))
            if not command or not script:
                raise gdb.GdbError(f"Usage: pipe COMMAND {delimiter} SHELL_COMMAND")
            try:
                text = output(command)
            except gdb.error as error:
                raise gdb.GdbError(str(error)) from None
            gdb.flush()
            # The shell is reached through an inherited descriptor.
            shell = subprocess.run(
                [os.environ["SHELL"], "-c", script], input=text.encode(), close_fds=False, check=False
            )
            gdb.set_convenience_variable("_shell_exitcode", shell.returncode)

    def report_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
        """Python takes the SIGTERM that ends a session for a Ctrl-C, and would print a traceback on its way out."""
        if unraisable.exc_type is not KeyboardInterrupt:
            sys.__unraisablehook__(unraisable)

    reported: int | None = None

    def report_history() -> None:
        """The client keeps the history, since gdb dies without warning when the program was PID 1."""
        nonlocal reported
        lines = {
            int(number): line for number, line in re.findall(r"^ *(\d+)  (.*)$", output("show commands"), re.MULTILINE)
        }
        for number, line in lines.items():
            if reported is not None and number > reported:
                gdb.execute(f"with remote exec-file gdbside:history:{line.encode().hex()} -- echo")
        reported = max(lines, default=0)

    def report_before_running(_event: object) -> None:
        # gdb reads the earlier history only just before its first prompt.
        if reported is not None:
            report_history()

    def standard_printer(value: gdb.Value) -> object:
        """Prints libstdc++'s types in an image that lacks its printers. gdb asks this after those of each library."""
        if not (value.type.strip_typedefs().unqualified().tag or "").startswith("std::"):
            return None
        gdb.pretty_printers.remove(standard_printer)  # type: ignore[arg-type]
        folder = gdb.convenience_variable("_gdbside_printers")
        if folder is None or not os.path.isdir(folder.string()):
            return None
        sys.path.append(folder.string())
        printer = __import__("libstdcxx.v6.printers", fromlist=["printers"]).libstdcxx_printer
        gdb.pretty_printers.append(printer)
        return printer(value)

    Lazily()
    # gdb's own ignores $SHELL.
    if not os.path.exists("/bin/sh"):
        Pipe("pipe", gdb.COMMAND_SUPPORT, gdb.COMPLETE_COMMAND)
    sys.unraisablehook = report_unraisable
    gdb.events.before_prompt.connect(report_history)  # type: ignore[arg-type]
    gdb.events.cont.connect(report_before_running)
    gdb.pretty_printers.append(standard_printer)  # type: ignore[arg-type]
    gdb.set_convenience_variable("_gdbside_python", 1)


_gdbside_prelude()

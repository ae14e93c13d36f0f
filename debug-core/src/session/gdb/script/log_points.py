"""An editor's log points: breakpoints whose condition prints a message and is never true.

Unlike a breakpoint that stops and is resumed, such a one does not end a step. Unlike `dprintf`, it needs no format for
each type, and an expression that fails does not stop the program.
"""

from __future__ import annotations

import gdb


def _gdbside_log_points() -> None:
    """Keeps our names out of the namespace that the user's scripts share."""
    import json
    import re
    from typing import Any

    points: dict[int, dict[str, Any]] = {}

    def shown(placeholder: re.Match[str]) -> str:
        try:
            return str(gdb.parse_and_eval(placeholder[1]))
        except gdb.error as error:
            return f"<{error}>"

    class Define(gdb.Command):
        """Define a log point from JSON: its id, its message, its condition, and how many hits to skip."""

        def invoke(self, argument: str, from_tty: bool) -> None:
            point = json.loads(argument)
            points[point["id"]] = point

    class Log(gdb.Function):
        """Print the message of the log point with this id, and return false."""

        def invoke(self, *arguments: gdb.Value) -> bool:
            point = points[int(arguments[0])]
            try:
                if point["condition"] and not gdb.parse_and_eval(point["condition"]):
                    return False
                point["skip"] -= 1
                if point["skip"] < 0:
                    gdb.write(re.sub(r"\{([^{}]+)\}", shown, point["message"]) + "\n")
            except gdb.error as error:
                gdb.write(f"{point['condition']}: {error}\n")
            return False

    Define("_gdbside_log_point", gdb.COMMAND_NONE)
    Log("_gdbside_log")


_gdbside_log_points()

"""Lets an editor read the first line of a pretty printer that also yields parts, for which MI gives only `{...}`."""

from __future__ import annotations

import gdb


class _GdbsideSummary:
    """A visualizer: the value's own printer, without its parts."""

    def __init__(self, value: gdb.Value) -> None:
        self.printer = gdb.default_visualizer(value)

    def to_string(self) -> object:
        try:
            return self.printer.to_string() or "{...}"  # type: ignore[union-attr]
        except (AttributeError, gdb.error):
            return "{...}"

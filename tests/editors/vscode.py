"""Uses VS Code as a person would: opens the current folder, sets a breakpoint, presses F5 and looks.

Usage: vscode.py sycl|lanes FILE:LINE SCREENSHOT     `code-server` is on PATH, and has the extension
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright

PATIENCE_MS = 120_000
SETTINGS = {
    "chat.disableAIFeatures": True,
    "debug.inlineValues": "on",
    "debug.toolBarLocation": "docked",
    "editor.minimap.enabled": False,
    "editor.stickyScroll.enabled": False,
    "extensions.autoCheckUpdates": False,
    "extensions.ignoreRecommendations": True,
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}


@contextlib.contextmanager
def server() -> Iterator[str]:
    """Yields its address. It has no gallery, and asks no other host for anything."""
    settings = Path.home() / ".local/share/code-server/User/settings.json"
    settings.parent.mkdir(parents=True, exist_ok=True)
    settings.write_text(json.dumps(SETTINGS))
    # VS Code takes its environment from a login shell.
    (Path.home() / ".profile").write_text(f"export PATH={shlex.quote(os.environ['PATH'])}\n")
    switches = ["telemetry", "update-check", "workspace-trust", "proxy"]
    command = ["env", "EXTENSIONS_GALLERY={}", "code-server", "--auth=none", "--bind-addr=127.0.0.1:0"]
    command += [f"--disable-{switch}" for switch in switches]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as process:
        try:
            assert process.stdout is not None
            yield next(found[1] for line in process.stdout if (found := re.search(r"listening on (http\S+)", line)))
        finally:
            # Its extension host would outlive it, to wait for the browser's return.
            os.killpg(process.pid, signal.SIGKILL)


def choose(page: Page, text: str) -> None:
    """Types into the picker that is open, and takes the entry that matches."""
    picker = page.locator(".quick-input-widget")
    picker.locator("input[type=text]").fill(text)
    picker.locator(".monaco-list-row", has_text=text.lstrip(">").split(":")[0]).first.wait_for()
    page.keyboard.press("Enter")


def run_command(page: Page, title: str) -> None:
    page.keyboard.press("F1")
    choose(page, f">{title}")


def variable(page: Page, name: str) -> Locator:
    row = page.locator(".debug-variables .expression", has=page.locator(".name", has_text=re.compile(rf"^{name} ")))
    return row.locator(".value")


def stop_at(page: Page, location: str, condition: str | None) -> None:
    page.locator(".explorer-folders-view").get_by_text(location.split(":")[0]).wait_for()
    page.keyboard.press("Control+P")
    choose(page, location)
    expect(page.locator(".statusbar")).to_contain_text(f"Ln {location.split(':')[1]},")
    if condition is None:
        page.keyboard.press("F9")
    else:
        run_command(page, "Add Conditional Breakpoint")
        page.locator(".breakpoint-widget .monaco-editor.focused").wait_for()
        page.keyboard.insert_text(condition)
        page.keyboard.press("Enter")
    page.locator(".glyph-margin-widgets [class*=codicon-debug-breakpoint]").first.wait_for()
    page.keyboard.press("F5")
    page.locator(".debug-top-stack-frame-line").first.wait_for()

    # Makes room in the side bar.
    edge = page.locator("#workbench\\.parts\\.sidebar").bounding_box()
    assert edge is not None
    page.mouse.move(edge["x"] + edge["width"], 300)
    page.mouse.down()
    page.mouse.move(420, 300)
    page.mouse.up()
    page.locator(".pane-header", has_text="Watch").click()
    page.mouse.move(900, 50)


def sycl(page: Page, screenshot: str) -> None:
    """The input holds each work-item's index."""
    expect(variable(page, "element")).to_have_text("37")
    expect(variable(page, "index")).to_have_text("sycl::id = 37")
    expect(page.locator(".tabs-container .tab")).to_have_count(1)
    page.screenshot(path=screenshot)
    page.keyboard.press("Shift+F5")
    page.locator(".debug-top-stack-frame-line").first.wait_for(state="detached")

    run_command(page, "Add a Launch Configuration")
    page.locator(".quick-input-widget").get_by_text("to a container or a pod").click()
    page.locator(".quick-input-widget").get_by_text("gdbside-test:").first.wait_for()
    choose(page, "compose/web")
    page.locator(".tabs-container .tab", has_text="launch.json").wait_for()


def lanes(page: Page, screenshot: str) -> None:
    """In the double's second warp, lanes 4 to 7 are active, and `round` is 32 more than the lane."""
    view = page.frame_locator("iframe.webview").frame_locator("#active-frame")
    warp = view.locator("section", has_text="sm 124 warp 3")
    expect(variable(page, "round")).to_have_text("0")
    expect(warp.get_by_role("button", name="Lane 3: inactive")).to_be_disabled()
    warp.get_by_role("button", name="Lane 5: active").click()
    expect(variable(page, "round")).to_have_text("37")
    expect(warp.locator("[aria-pressed=true]")).to_have_text("5")
    page.screenshot(path=screenshot)

    view.locator(".name").first.click()
    page.locator(".quick-input-widget input[type=text]").fill("suspect")
    page.keyboard.press("Enter")
    expect(view.locator(".name").first).to_have_text("suspect")
    page.locator(".pane-header", has_text="SIMD Lanes").hover()
    page.get_by_role("button", name="List GPU Commands").last.click()
    choose(page, "info cuda devices")
    expect(page.locator(".repl")).to_contain_text("a double of an H100")
    page.keyboard.press("Shift+F5")
    page.locator(".debug-top-stack-frame-line").first.wait_for(state="detached")


def main(scene: str, location: str, screenshot: str) -> None:
    expect.set_options(timeout=PATIENCE_MS)
    with server() as address, sync_playwright() as playwright:
        only_local = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_local])
        page = browser.new_page(viewport={"width": 1400, "height": 760})
        page.set_default_timeout(PATIENCE_MS)
        try:
            page.goto(f"{address}?folder={Path.cwd()}")
            stop_at(page, location, "position == 37" if scene == "sycl" else None)
            {"sycl": sycl, "lanes": lanes}[scene](page, screenshot)
        except Exception:
            page.screenshot(path=screenshot)
            print(f"{screenshot} shows the editor as it was", file=sys.stderr)
            raise


if __name__ == "__main__":
    main(*sys.argv[1:])

// The SIMD lane view: it asks the adapter for the stopped GPU threads, and hands them to the page in `view/`.
const vscode = require("vscode");

const CHANGES = ["stopped", "continued", "invalidated", "continue", "next", "stepIn", "stepOut"];

function activeSession() {
  return vscode.debug.activeDebugSession?.type === "gdbside" ? vscode.debug.activeDebugSession : undefined;
}

/**
 * @param {string} command
 * @param {object} details
 */
function request(command, details) {
  return activeSession()
    ?.customRequest(`gdbside/${command}`, details)
    .then(undefined, (error) => vscode.window.showErrorMessage(error.message));
}

/** @param {number | undefined} threadId */
async function renameThread(threadId) {
  if (threadId === undefined) return;
  const name = await vscode.window.showInputBox({ prompt: "The thread's new name, or nothing for its own" });
  if (name !== undefined) await request("renameThread", { threadId, name });
}

/**
 * @implements {vscode.WebviewViewProvider}
 * @implements {vscode.DebugAdapterTrackerFactory}
 */
class LaneView {
  /** @type {vscode.Webview | undefined} */
  #page;
  #files;
  #refreshes = 0;
  #isShown = false;

  /** @param {vscode.Uri} extension */
  constructor(extension) {
    this.#files = vscode.Uri.joinPath(extension, "view");
  }

  /** @returns {vscode.DebugAdapterTracker} */
  createDebugAdapterTracker() {
    this.#isShown = false;
    vscode.commands.executeCommand("setContext", "gdbside.hasLanes", false);
    return {
      onDidSendMessage: (message) => {
        if (CHANGES.includes(message.event ?? message.command)) this.refresh();
      },
    };
  }

  /** @param {vscode.WebviewView} view */
  resolveWebviewView(view) {
    const page = view.webview;
    /** @param {string} name */
    const file = (name) => page.asWebviewUri(vscode.Uri.joinPath(this.#files, name));
    page.options = { enableScripts: true, localResourceRoots: [this.#files] };
    page.html = `<!doctype html>
      <meta http-equiv="Content-Security-Policy"
        content="default-src 'none'; style-src ${page.cspSource}; script-src ${page.cspSource}">
      <link rel="stylesheet" href="${file("lanes.css")}">
      <body><script src="${file("lanes.js")}"></script></body>`;
    page.onDidReceiveMessage(({ action, threadId, lane }) => {
      if (action === "select") request("selectLane", { threadId, lane });
      else if (action === "rename") renameThread(threadId);
      else this.refresh();
    });
    view.onDidDispose(() => {
      if (this.#page === page) this.#page = undefined;
    });
    this.#page = page;
  }

  async refresh() {
    const own = ++this.#refreshes;
    const answer = await activeSession()
      ?.customRequest("gdbside/lanes")
      .then(undefined, () => undefined);
    if (own !== this.#refreshes) return;
    const threads = answer?.threads ?? [];
    this.#page?.postMessage({ threads, focus: vscode.debug.activeStackItem?.threadId });
    if (threads.length > 0 && !this.#isShown) {
      this.#isShown = true;
      await vscode.commands.executeCommand("setContext", "gdbside.hasLanes", true);
      // VS Code would add it collapsed.
      await vscode.commands.executeCommand("gdbside.lanes.focus", { preserveFocus: true });
    }
  }
}

module.exports = { LaneView, renameThread };

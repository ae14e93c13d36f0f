// The list of what the GPU debuggers add to gdb. Picking a command runs it in the session, or copies it.
const vscode = require("vscode");

/** Words in capitals are for the user to fill in. */
const COMMANDS = {
  "Intel (gdb-oneapi)": {
    "info devices": "List the GPUs",
    "info threads -stopped": "List the stopped threads, with their active lanes",
    "thread INFERIOR.THREAD:LANE": "Select a thread and a lane, as in thread 2.1:3",
    "thread apply :* print EXPRESSION": "Evaluate in every active lane of this thread",
    "thread apply all-lanes print EXPRESSION": "Evaluate in every active lane of every thread",
    "break LOCATION thread INFERIOR.THREAD:LANE": "Stop only in one lane",
    "print $_workitem_global_id": "Show the work-item of this lane",
    "print $_thread_workgroup": "Show the work-group of this thread",
    "set scheduler-locking step": "Keep the other threads still during a step",
  },
  "NVIDIA (cuda-gdb)": {
    "info cuda devices": "List the GPUs",
    "info cuda kernels": "List the kernels that are running",
    "info cuda threads": "List the threads, in ranges",
    "info cuda lanes": "List the lanes of this warp",
    "cuda block (X,Y,Z) thread (X,Y,Z)": "Select any thread of the kernel",
    "cuda sm SM warp WARP lane LANE": "Select by place in the hardware",
    "set cuda break_on_launch application": "Stop at the start of every kernel",
  },
};

async function listGpuCommands() {
  const items = Object.entries(COMMANDS).flatMap(([debuggerName, commands]) => [
    { label: debuggerName, kind: vscode.QuickPickItemKind.Separator },
    ...Object.entries(commands).map(([label, description]) => ({ label, description })),
  ]);
  const picked = await vscode.window.showQuickPick(items, { matchOnDescription: true, placeHolder: "GPU commands" });
  if (!picked) return;
  const session = vscode.debug.activeDebugSession;
  if (session?.type !== "gdbside") {
    await vscode.env.clipboard.writeText(picked.label);
    vscode.window.showInformationMessage("Copied. Use it in the debug console of a gdbside session.");
    return;
  }
  const command = /[A-Z]/.test(picked.label) ? await vscode.window.showInputBox({ value: picked.label }) : picked.label;
  if (!command) return;
  const focus = vscode.debug.activeStackItem;
  const frameId = focus instanceof vscode.DebugStackFrame ? focus.frameId : undefined;
  const printed = await session
    .customRequest("evaluate", { expression: `-exec ${command}`, context: "repl", frameId })
    .then(
      (answer) => answer.result,
      (error) => error.message,
    );
  vscode.debug.activeDebugConsole.appendLine(`${command}\n${printed}`);
  await vscode.commands.executeCommand("workbench.debug.action.focusRepl");
}

module.exports = { listGpuCommands };

// Registers the debug type and the commands. The debugging itself is `gdbside dap`.
const vscode = require("vscode");
const { addConfiguration, executable, provider } = require("./configurations");
const { listGpuCommands } = require("./gpu-commands");
const { LaneView, renameThread } = require("./lanes");
const { pickTarget } = require("./targets");

/** @type {vscode.DebugAdapterDescriptorFactory} */
const adapters = {
  createDebugAdapterDescriptor(session) {
    // The sources and the Compose project are looked for in the working directory.
    const folder = session.workspaceFolder ?? vscode.workspace.workspaceFolders?.[0];
    return new vscode.DebugAdapterExecutable(executable(), ["dap"], { cwd: folder?.uri.fsPath });
  },
};

/** @param {vscode.ExtensionContext} context */
function activate(context) {
  const lanes = new LaneView(context.extensionUri);
  const { Dynamic } = vscode.DebugConfigurationProviderTriggerKind;
  context.subscriptions.push(
    vscode.debug.registerDebugAdapterDescriptorFactory("gdbside", adapters),
    vscode.debug.registerDebugAdapterTrackerFactory("gdbside", lanes),
    vscode.debug.registerDebugConfigurationProvider("gdbside", provider),
    vscode.debug.registerDebugConfigurationProvider(
      "gdbside",
      { provideDebugConfigurations: provider.provideDebugConfigurations },
      Dynamic,
    ),
    vscode.debug.onDidChangeActiveStackItem(() => lanes.refresh()),
    vscode.debug.onDidChangeActiveDebugSession(() => lanes.refresh()),
    vscode.window.registerWebviewViewProvider("gdbside.lanes", lanes),
    vscode.commands.registerCommand("gdbside.pickTarget", pickTarget),
    vscode.commands.registerCommand("gdbside.addConfiguration", addConfiguration),
    vscode.commands.registerCommand("gdbside.gpuCommands", listGpuCommands),
    // The call stack's menu names a thread as `thread:SESSION:ID`.
    vscode.commands.registerCommand("gdbside.renameThread", (_source, item) =>
      renameThread(Number(String(item?.threadId).split(":").pop()) || vscode.debug.activeStackItem?.threadId),
    ),
  );
}

module.exports = { activate };

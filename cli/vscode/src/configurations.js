// Launch configurations: what F5 does without one, and the command that writes one from prompts.
const { execFile } = require("node:child_process");
const vscode = require("vscode");
const { lines, pickImage, pickTarget } = require("./targets");

const ATTACH = { name: "gdbside: attach", type: "gdbside", request: "attach" };

const GPUS = [
  { label: "No GPU", keys: {} },
  { label: "Intel GPU", description: "--device /dev/dri", keys: { device: ["/dev/dri"] } },
  { label: "NVIDIA GPU", description: "--gpus all", keys: { gpus: "all" } },
];

const executable = () => vscode.workspace.getConfiguration("gdbside").get("path", "gdbside");

/** @type {vscode.DebugConfigurationProvider} */
const provider = {
  provideDebugConfigurations: () => [{ ...ATTACH, target: `\${command:pickTarget}` }],

  async resolveDebugConfiguration(folder, given) {
    const configuration = given.request ? given : { ...given, ...ATTACH };
    if (configuration.request === "attach" && !configuration.bundle && !configuration.selector) {
      configuration.target ||= await pickTarget();
      if (!configuration.target) return undefined;
    }
    // By itself gdbside knows only the files that git tracks.
    if (
      folder &&
      !configuration.source &&
      (await lines("git", "-C", folder.uri.fsPath, "rev-parse", "HEAD")).length === 0
    ) {
      configuration.source = folder.uri.fsPath;
    }
    return configuration;
  },
};

/** @returns {Promise<vscode.DebugConfiguration | undefined>} */
async function askForAttach() {
  const target = await pickTarget();
  return target ? { ...ATTACH, name: `gdbside: ${target}`, target } : undefined;
}

/** @returns {Promise<vscode.DebugConfiguration | undefined>} */
async function askForLaunch() {
  const image = await pickImage();
  if (!image) return undefined;
  const prompt = "The command, with quotes around a word that holds a space. Leave it empty for the image's own";
  const command = await vscode.window.showInputBox({ prompt, ignoreFocusOut: true });
  const gpu = command === undefined ? undefined : await vscode.window.showQuickPick(GPUS, { ignoreFocusOut: true });
  if (!gpu) return undefined;
  const words = [...(command ?? "").matchAll(/"([^"]*)"|'([^']*)'|\S+/g)];
  const args = words.map(([word, double, single]) => double ?? single ?? word);
  const key = /^(compose|pod|deploy|sts|ds|job)\//.test(image) ? "target" : "image";
  return { name: `gdbside: run ${image}`, type: "gdbside", request: "launch", [key]: image, args, ...gpu.keys };
}

async function addConfiguration() {
  const folders = vscode.workspace.workspaceFolders ?? [];
  if (folders.length === 0) {
    vscode.window.showErrorMessage("Open a folder first: launch configurations are kept in one.");
    return;
  }
  const folder = folders.length === 1 ? folders[0] : await vscode.window.showWorkspaceFolderPick();
  const kinds = [
    { label: "Attach", description: "to a container or a pod that is running", ask: askForAttach },
    { label: "Launch", description: "an image, a Compose service or a copy of a pod", ask: askForLaunch },
  ];
  const configuration = folder && (await (await vscode.window.showQuickPick(kinds))?.ask());
  if (!folder || !configuration) return;
  // gdbside edits the file, since VS Code's own way to do it drops the comments in the list.
  execFile(
    executable(),
    ["ide", "add", JSON.stringify(configuration)],
    { cwd: folder.uri.fsPath },
    (error, _, said) => {
      if (error) vscode.window.showErrorMessage(said || error.message);
      else vscode.window.showTextDocument(vscode.Uri.joinPath(folder.uri, ".vscode", "launch.json"));
    },
  );
}

module.exports = { addConfiguration, executable, provider };

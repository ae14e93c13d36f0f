// The pickers of targets and images. A tool that is missing or fails offers nothing, and any name can be typed.
const { execFile } = require("node:child_process");
const vscode = require("vscode");

const PATIENCE_MS = 5000;

/**
 * @param {string} program
 * @param {...string} words
 * @returns {Promise<string[]>}
 */
function lines(program, ...words) {
  return new Promise((resolve) => {
    execFile(program, words, { timeout: PATIENCE_MS }, (error, output) => {
      resolve(error ? [] : output.split(/\r?\n/).filter(Boolean));
    });
  });
}

/**
 * Asks Docker, or else Podman.
 * @param {...string} words
 */
async function fromEngine(...words) {
  const found = await lines("docker", ...words);
  return found.length > 0 ? found : lines("podman", ...words);
}

/** @returns {Promise<vscode.QuickPickItem[]>} */
async function containers() {
  const rows = (await fromEngine("ps", "--format", "{{.Names}}\t{{.Image}}\t{{.Labels}}")).map((row) =>
    row.split("\t"),
  );
  return rows
    .filter(([, , labels]) => !labels?.includes("gdbside.target"))
    .map(([label = "", description]) => ({ label, description }));
}

/** @returns {Promise<vscode.QuickPickItem[]>} */
async function pods() {
  // With no context, kubectl would try a port of this machine.
  const [context] = await lines("kubectl", "config", "current-context");
  const names = context ? await lines("kubectl", "get", "pods", "--field-selector=status.phase=Running", "-oname") : [];
  return names.map((label) => ({ label, description: context }));
}

/** @returns {Promise<vscode.QuickPickItem[]>} */
async function images() {
  const names = await fromEngine("images", "--format", "{{.Repository}}:{{.Tag}}");
  return names.filter((name) => !name.includes("<none>")).map((label) => ({ label }));
}

/**
 * Opens at once, and fills as each source answers.
 * @param {string} placeholder
 * @param {Promise<vscode.QuickPickItem[]>[]} sources
 * @returns {Promise<string | undefined>}
 */
function pick(placeholder, sources) {
  const picker = Object.assign(vscode.window.createQuickPick(), { placeholder, busy: true, ignoreFocusOut: true });
  /** @type {vscode.QuickPickItem[]} */
  const found = [];
  const update = () => {
    const typed = picker.value.trim();
    const isNew = typed && !found.some(({ label }) => label.includes(typed));
    picker.items = isNew ? [...found, { label: typed, description: "as typed" }] : [...found];
  };
  const filled = sources.map(async (source) => {
    found.push(...(await source));
    update();
  });
  Promise.all(filled).then(() => Object.assign(picker, { busy: false }));
  picker.onDidChangeValue(update);
  picker.show();
  return new Promise((resolve) => {
    picker.onDidAccept(() => {
      resolve(picker.selectedItems[0]?.label ?? (picker.value.trim() || undefined));
      picker.dispose();
    });
    picker.onDidHide(() => {
      resolve(undefined);
      picker.dispose();
    });
  });
}

const pickTarget = () => pick("A container, compose/SERVICE, pod/NAME or pid/N", [containers(), pods()]);
const pickImage = () => pick("An image, compose/SERVICE, or pod/NAME to copy", [images()]);

module.exports = { lines, pickImage, pickTarget };

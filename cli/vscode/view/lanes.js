// Draws the lane view. Names come from the target, so they enter the page only as text.

/**
 * @typedef {object} GpuThread
 * @property {number} threadId
 * @property {string} label
 * @property {string} name
 * @property {number} width
 * @property {number[]} active
 * @property {number[]} hit
 * @property {number | null} selected
 * @property {string} group
 * @property {string} location
 */

/** A GPU can have thousands at one breakpoint. The thread that has the focus is always among those drawn. */
const MAX_ROWS = 256;

const editor = acquireVsCodeApi();

/**
 * @param {string} tag
 * @param {object} properties
 * @param {...(Node | string)} children
 */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * @param {GpuThread} thread
 * @param {number} lane
 * @param {boolean} hasFocus
 */
function laneButton(thread, lane, hasFocus) {
  const isActive = thread.active.includes(lane);
  const state = thread.hit.includes(lane) ? "hit" : isActive ? "active" : "inactive";
  const title = `Lane ${lane}: ${state === "hit" ? "hit the breakpoint" : state}`;
  const onclick = () => editor.postMessage({ action: "select", threadId: thread.threadId, lane });
  const ariaPressed = String(hasFocus && lane === thread.selected);
  const properties = { className: `lane ${state}`, title, ariaLabel: title, ariaPressed, disabled: !isActive, onclick };
  return element("button", properties, String(lane));
}

/**
 * @param {GpuThread} thread
 * @param {boolean} hasFocus
 */
function row(thread, hasFocus) {
  const onclick = () => editor.postMessage({ action: "rename", threadId: thread.threadId });
  const details = [thread.group && `group ${thread.group}`, thread.location].filter(Boolean).join(" · ");
  const lanes = Array.from({ length: thread.width }, (_, lane) => laneButton(thread, lane, hasFocus));
  return element(
    "section",
    { ariaCurrent: String(hasFocus) },
    element(
      "header",
      {},
      element("b", {}, thread.label),
      element("button", { className: "name", title: "Rename", onclick }, thread.name),
      element("small", { title: details }, details),
    ),
    element("div", { className: "lanes" }, ...lanes),
  );
}

window.addEventListener("message", (/** @type {MessageEvent<{threads: GpuThread[], focus?: number}>} */ { data }) => {
  const drawn = data.threads.filter((thread, index) => index < MAX_ROWS || thread.threadId === data.focus);
  const left = data.threads.length - drawn.length;
  const note = left > 0 ? `${left} more are in the call stack.` : drawn.length === 0 ? "No GPU thread is stopped." : "";
  const rows = drawn.map((thread) => row(thread, thread.threadId === data.focus));
  document.body.replaceChildren(...rows, element("p", {}, note));
});

editor.postMessage({ action: "ready" });

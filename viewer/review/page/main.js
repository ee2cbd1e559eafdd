// Joins the parts, and binds each command to its keys and its button.

import { complain, tell } from "../../web/answers.js";
import { byId, element } from "../../web/dom.js";
import { bindKeys } from "../../web/keys.js";
import { Editor } from "./editor.js";
import { decoded } from "./format.js";
import { Model, NONE } from "./model.js";
import { Panel } from "./panel.js";
import { Player } from "./player.js";
import { Timeline } from "./timeline.js";

const ADDRESS_MS = 400;

// The address has the view, so that a reload comes back to it.
const address = new URLSearchParams(location.hash.slice(1));
const number = (name) => Number(address.get(name)) || 0;
const model = new Model();
await model.open(number("recording")).catch(() => model.open(0)).catch((error) => {
  complain(error);
  throw error;
});

const player = new Player(model);
const editor = new Editor(model, player);
const timeline = new Timeline(model, player, editor);
const panel = new Panel(model, editor);

function keepAddress() {
  const view = { recording: model.recording, at: model.seconds, from: timeline.view.from, span: timeline.span };
  const hash = `#${Object.entries(view).map(([name, value]) => `${name}=${Number(value.toFixed(3))}`).join("&")}`;
  if (hash !== location.hash) history.replaceState(null, "", hash);
}

async function download() {
  const [kind, suggested] = [byId("kind").value, byId("with-suggested").checked];
  byId("exporting").textContent = kind === "recognizer"
    ? "Learning each mark as a clip too. This can take minutes…"
    : "";
  try {
    const { name, base64 } = await tell(`export/${model.recording}`, { kind, suggested });
    element("a", { href: URL.createObjectURL(decoded(base64)), download: name }).click();
    byId("exporting").textContent = `Downloaded ${name}`;
  } catch (error) {
    byId("exporting").textContent = "";
    model.fail(error);
  }
}

function takeName() {
  const name = byId("class-name").value.trim();
  byId("class-name").value = "";
  byId("class-name").blur();
  panel.showClasses();
  if (name) editor.inTurn((seconds) => editor.name(name, seconds));
}

function letGo() {
  byId("class-name").value = "";
  document.activeElement.blur();
  panel.showClasses();
  editor.inTurn(() => model.choose(null));
}

const inTurn = (action) => () => editor.inTurn(action);
const open = (recording) => model.state.recordings[recording] && (player.stop(), model.open(recording));
const giveNumbered = (place) => (seconds) => {
  const chosen = model.state.classes[place];
  return chosen && editor.give(chosen.name, seconds);
};

// A button's id, its keys, and what they do.
const COMMANDS = [
  ["set-start", ["i"], inTurn((seconds) => editor.setEdge("start", seconds))],
  ["set-end", ["o"], inTurn((seconds) => editor.setEdge("end", seconds))],
  ["accept", ["a", "Enter"], inTurn((seconds) => editor.accept(seconds))],
  ["reject", ["x"], inTurn((seconds) => editor.give(NONE, seconds))],
  ["remove", ["Delete", "Backspace"], inTurn((seconds) => editor.remove(seconds))],
  ["undo", ["u", "Ctrl+z"], (event) => editor.inTurn(() => editor.undo(event.shiftKey))],
  ["redo", ["y", "Ctrl+y", "Ctrl+Z"], inTurn(() => editor.undo(true))],
  ["next", ["n"], inTurn(() => editor.ask())],
  ["previous", ["ArrowUp"], inTurn(() => editor.go(-1))],
  ["following", ["ArrowDown"], inTurn(() => editor.go(1))],
  ["zoom-in", ["+", "="], () => timeline.show(timeline.span / 2)],
  ["zoom-out", ["-"], () => timeline.show(timeline.span * 2)],
  ["zoom-all", ["0"], () => timeline.show(Infinity)],
  ["add-class", [], takeName],
  ["export", ["e"], inTurn(() => void download())],
  [null, ["r"], inTurn(() => model.target && player.replay(model.target))],
  [null, ["c"], () => byId("class-name").focus()],
  [null, ["["], inTurn(() => open(model.recording - 1))],
  [null, ["]"], inTurn(() => open(model.recording + 1))],
  [null, ["?"], () => byId("help").toggleAttribute("open")],
  [null, ["Escape"], letGo],
  ...[..."123456789"].map((key, place) => [null, [key], inTurn(giveNumbered(place))]),
];
for (const [id, keys, action] of COMMANDS) {
  if (id) byId(id).onclick = action;
  bindKeys(Object.fromEntries(keys.map((key) => [key, action])));
}
byId("class-name").onkeydown = (event) => {
  if (event.key === "Enter" && !event.isComposing) (event.preventDefault(), takeName());
};
byId("recording").onchange = ({ target: { value } }) => editor.inTurn(() => open(Number(value)));

// A control that the mouse has used must not keep the keys.
let byMouse = false;
addEventListener("keydown", () => (byMouse = false));
addEventListener("pointerdown", () => (byMouse = true));
addEventListener("click", ({ target }) => byMouse && target.closest("button, summary")?.blur());
addEventListener("change", ({ target }) => byMouse && target.id !== "class-name" && target.blur());

model.take(model.state, model.recording);
timeline.show(number("span") || timeline.span, number("from"), 0);
model.seek(number("at"));
setInterval(keepAddress, ADDRESS_MS);
model.follow();

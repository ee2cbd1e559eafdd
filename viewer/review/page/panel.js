// The text around the player: the recordings, progress, what is chosen, the classes and the accuracy.

import { byId, element, named } from "../../web/dom.js";
import { NONE } from "./model.js";
import { clock, colour, percent, title } from "./format.js";

const KEYED_CLASSES = 9;
const LONG_NAME = 12;
const RECENT_CHANGES = 10;

export class Panel {
  #drawn = {};
  #accuracies = [];

  constructor(model, editor) {
    Object.assign(this, { model, editor });
    model.on("state", () => this.#showState());
    model.on("state time choice", () => this.#showChoice());
    byId("class-name").oninput = () => this.showClasses();
  }

  // Elements that stay keep the focus, and a click that has begun.
  #draw(id, facts, make) {
    const key = JSON.stringify(facts);
    if (this.#drawn[id] !== key) byId(id).replaceChildren(...make());
    this.#drawn[id] = key;
  }

  #showState() {
    const { state, recording } = this.model;
    const names = state.recordings.map(({ name }) => name);
    this.#draw("recording", names, () => names.map((name, number) => new Option(name, String(number))));
    byId("recording").value = recording;
    byId("table").textContent = state.table;
    Object.assign(byId("trouble"), { textContent: state.problems.join(" "), hidden: !state.problems.length });
    [byId("undo").disabled, byId("redo").disabled] = [!state.undo, !state.redo];
    this.#showProgress();
    this.#showAccuracy();
    this.showClasses();
  }

  #showProgress() {
    const { state, recording } = this.model;
    const waiting = state.recordings.filter(({ finished }) => !finished).length;
    const share = state.recordings[recording].finished ? null : Math.min(1, state.measured / (state.seconds || 1));
    let text = state.behind ? "Saved. Learning…" : "Saved";
    if (waiting) text = `Saved. Reading ${waiting} more ${waiting > 1 ? "recordings" : "recording"}…`;
    if (share !== null) text = `Read ${percent(share)}. You can mark meanwhile.`;
    if (state.readingExamples) text = "Reading the examples. You can mark meanwhile.";
    byId("status").textContent = text;
    Object.assign(byId("progress"), { hidden: !waiting, value: share ?? 1 - waiting / state.recordings.length });
  }

  #showAccuracy() {
    const { accuracy, undo, behind } = this.model.state;
    if (!behind) this.#accuracies[undo] = accuracy;
    const before = this.#accuracies[undo - RECENT_CHANGES];
    const trend = before ? `, and ${percent(before)} before your last ${RECENT_CHANGES} changes` : "";
    byId("accuracy").textContent = accuracy === null
      ? "Mark a class twice to see the accuracy."
      : `Accuracy: about ${percent(accuracy)}${trend}. Stop when it levels off.`;
  }

  showClasses() {
    const { classes } = this.model.state;
    const typed = byId("class-name").value.trim().toLowerCase();
    const button = ({ name, count }, place) => {
      const made = element(
        "button",
        {
          className: name.length > LONG_NAME ? "long" : "",
          hidden: !name.toLowerCase().includes(typed),
          onclick: () => this.editor.inTurn((seconds) => this.editor.give(name, seconds)),
        },
        place < KEYED_CLASSES ? element("kbd", {}, String(place + 1)) : "",
        named(name),
        element("span", { className: "quiet", title: "Marks" }, String(count)),
      );
      made.style.setProperty("--colour", colour(name, classes));
      return made;
    };
    this.#draw("classes", [classes, typed], () => classes.map(button));
  }

  #showChoice() {
    const { target, state, stopped } = this.model;
    const [heading, facts] = target ? describe(target) : advise(state);
    this.#draw("choice-title", [target?.kind, target?.label, heading[0]], () => heading);
    this.#draw("choice-facts", facts, () => [facts]);
    byId("accept").disabled = !target?.label || target.kind === "mark";
    byId("reject").disabled = !target;
    byId("remove").disabled = target?.kind !== "mark";
    if (stopped) byId("status").textContent = "Stopped. All that you see is saved.";
  }
}

function describe({ kind, label, start, end, score }) {
  const [name, times] = [named(title(label ?? "")), `${clock(start)} to ${clock(end)}`];
  if (kind === "mark") return [["Checked: ", name], times];
  if (kind === "suggestion") return [["Suggested: ", name], `${times}, ${percent(score)} sure`];
  if (kind === "stretch") return [["Which class is this?"], times];
  return [
    label ? ["Is this ", label === NONE ? "none of these" : name, "?"] : ["What happens here?"],
    `${times}, while the frame is blue. ${label ? "Accept, or give" : "Give"} its class, or reject it.`,
  ];
}

function advise({ classes, marks, suggestions }) {
  if (!classes.length) return [["Add a class to begin"], "Name an action below. Then mark one event of it."];
  const heading = marks.length || suggestions.length ? "Choose an event, or mark one" : "Mark an event";
  return [[heading], "Drag across the timeline, or press i at its start and its class's number at its end."];
}

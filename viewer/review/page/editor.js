// What the user can do to the marks. The page shows a change only once the server has it on disk.

import { tell } from "../../web/answers.js";
import { byId } from "../../web/dom.js";
import { NONE, same } from "./model.js";

export class Editor {
  #skipped = [];
  #queue = Promise.resolve();

  constructor(model, player) {
    Object.assign(this, { model, player });
  }

  // Keys may come faster than answers. Each acts on what the one before has left, at the time when it was pressed.
  inTurn(action) {
    const seconds = this.model.seconds;
    this.#queue = this.#queue.then(() => {
      if (!this.model.stopped) byId("problem").hidden = true;
      return action(seconds);
    }).catch(this.model.fail);
  }

  async #change(route, body) {
    const { recording } = this.model;
    this.model.take(await tell(`${route}/${recording}`, body), recording);
  }

  async give(label, seconds) {
    const target = this.model.targetAt(seconds);
    if (!target) throw new Error("Choose a stretch first: drag across the timeline, or press i at its start.");
    const { start, end, part, kind } = target;
    const chosen = this.model.choice;
    await this.#change("edit", { new: { start, end, part, label }, old: kind === "mark" ? target : null });
    if (this.model.choice === chosen) this.model.choose(null);
    if (kind === "question" && !target.narrowed) await this.ask();
  }

  async accept(seconds) {
    const target = this.model.targetAt(seconds);
    if (target?.label && target.kind !== "mark") await this.give(target.label, seconds);
  }

  async remove(seconds) {
    const target = this.model.targetAt(seconds);
    if (target?.kind === "mark") await this.#change("edit", { old: target });
  }

  // An existing class, or else a new one. It goes to the chosen stretch, if there is one.
  async name(name, seconds) {
    const find = () => this.model.state.classes.find((one) => one.name.toLowerCase() === name.toLowerCase());
    const known = find();
    if (!known) await this.#change("add_class", { name });
    if (known || this.model.choice) await this.give((find() ?? this.model.state.classes.at(-1)).name, seconds);
  }

  setEdge(edge, seconds) {
    const { choice } = this.model;
    const moved = { start: choice?.start, end: choice?.end, [edge]: seconds };
    if (moved.start < moved.end) return this.#resize(choice, moved);
    if (edge === "end") throw new Error("Set a start first, before this time.");
    this.model.choose({ kind: "stretch", start: seconds });
  }

  resize(event, bounds) {
    this.inTurn(() => this.#resize(event, bounds));
  }

  // A suggestion whose edge is put right is thereby checked.
  async #resize(event, { start, end }) {
    if (event.kind === "stretch" || event.kind === "question") {
      return this.model.choose({ ...event, start, end, narrowed: true });
    }
    await this.#change("edit", { new: { start, end, label: event.label }, old: event.kind === "mark" ? event : null });
    this.model.choose(this.model.eventAt((start + end) / 2) ?? null);
  }

  async undo(again) {
    const place = await tell(`undo/${this.model.recording}`, { again });
    await this.model.open(place?.recording ?? this.model.recording);
    await this.model.refresh();
    this.model.choose(null);
    if (place) this.player.jump(place.start);
  }

  // A question that is left for the next is not asked again.
  async ask() {
    const { model } = this;
    if (model.choice?.kind === "question") this.#skipped.push({ ...model.choice, recording: model.recording });
    const place = await tell(`question/${model.recording}`, { skipped: this.#skipped });
    if (!place) throw new Error("There is nothing to ask: all that has been read so far is checked, or was skipped.");
    await model.open(place.recording);
    await model.refresh();
    const guess = model.eventAt((place.start + place.end) / 2)?.label ?? (model.state.confidence.length ? NONE : null);
    this.player.replay({ kind: "question", start: place.start, end: place.end, part: true, label: guess });
  }

  // To the following event, or with -1 the one before.
  go(direction) {
    const { events, choice, seconds } = this.model;
    const place = choice ? events.findIndex((event) => same(event, choice)) : -1;
    const nearest = direction > 0
      ? events.find((event) => event.start >= seconds || (event.kind === "suggestion" && event.end > seconds))
      : events.findLast((event) => event.start < seconds);
    const found = place < 0 ? nearest : events[place + direction];
    if (!found) return;
    this.model.choose(found);
    this.player.jump(found.start);
  }
}

// What the page knows: the server's state of one recording, and where the user is in it.

import { ask, complain, ServerStopped } from "../../web/answers.js";

export const NONE = "none";
const BUSY_POLL_MS = 40;
const IDLE_POLL_MS = 700;

export class Model extends EventTarget {
  recording = 0;
  state = null;
  seconds = 0;
  // {kind, start, end, label?, score?, part?}. Its kind is mark, suggestion, question or stretch. A stretch that is
  // still being marked has no end.
  choice = null;
  stopped = false;
  #wake = () => {};

  // "state", "time" and "choice" say what has changed.
  on(names, listener) {
    for (const name of names.split(" ")) this.addEventListener(name, () => this.state && listener());
  }

  #say(name) {
    this.dispatchEvent(new Event(name));
  }

  // Answers may overtake each other.
  take(state, recording) {
    if (!state || recording !== this.recording || state.news < this.state?.news) return;
    this.state = state;
    const chosen = this.choice;
    if (chosen?.kind === "mark" && !state.marks.some((mark) => same(mark, chosen))) this.choice = null;
    this.#say("state");
    if (state.behind) this.#wake();
  }

  async open(recording) {
    if (recording === this.recording && this.state) return;
    const state = await ask(`state/${recording}`);
    Object.assign(this, { recording, state: null, seconds: 0, choice: null });
    this.take(state, recording);
    this.seek(0);
  }

  // Hears of new suggestions, of progress, and of what other tabs change.
  async follow() {
    while (!this.stopped) {
      await new Promise((wake) => {
        const timer = setTimeout(wake, this.state.behind ? BUSY_POLL_MS : IDLE_POLL_MS);
        this.#wake = () => (clearTimeout(timer), setTimeout(wake, BUSY_POLL_MS));
      });
      await this.refresh().catch(this.fail);
    }
  }

  async refresh() {
    const { recording, state } = this;
    this.take(await ask(`state/${recording}?news=${state.news}`), recording);
  }

  fail = (error) => {
    complain(error);
    if (error instanceof ServerStopped) this.stopped = true;
    this.#say("choice");
  };

  seek(seconds) {
    this.seconds = Math.min(Math.max(seconds, 0), this.state.seconds);
    this.#say("time");
  }

  choose(choice) {
    this.choice = choice;
    this.#say("choice");
  }

  // Marks and suggestions, in order.
  get events() {
    const marks = this.state.marks.map((mark) => ({ ...mark, kind: "mark" }));
    const suggestions = this.state.suggestions.map((suggestion) => ({ ...suggestion, kind: "suggestion" }));
    return [...marks, ...suggestions].sort((one, other) => one.start - other.start);
  }

  eventAt(seconds) {
    return this.events.findLast((event) => event.start <= seconds && seconds < event.end);
  }

  get target() {
    return this.targetAt(this.seconds);
  }

  // What a class or a rejection would be given to.
  targetAt(seconds) {
    const chosen = this.choice;
    if (!chosen) return this.eventAt(seconds) ?? null;
    if (chosen.end !== undefined) return chosen;
    return { ...chosen, start: Math.min(chosen.start, seconds), end: Math.max(chosen.start, seconds) };
  }
}

export const same = (one, other) => one.start === other.start && one.end === other.end && one.label === other.label;

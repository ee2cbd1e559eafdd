// Shows the frame at the model's time, and plays by moving that time. A slow decoder drops frames and keeps the pace.

import { ask } from "../../web/answers.js";
import { byId } from "../../web/dom.js";
import { bindKeys } from "../../web/keys.js";
import { controlPlayback, Ticker } from "../../web/playback.js";
import { clock, decoded } from "./format.js";

const TICK_SECONDS = 1 / 60;
const CONTEXT_SECONDS = 1;

export class Player {
  #shown = null;
  #loading = false;
  #loop = null;
  #lastTick = 0;

  constructor(model) {
    this.model = model;
    this.ticker = new Ticker(() => this.#tick(), () => TICK_SECONDS);
    this.ticker.addEventListener("play", () => {
      this.#lastTick = performance.now();
      if (model.seconds >= model.state.seconds) model.seek(0);
    });
    controlPlayback({
      media: this.ticker,
      button: byId("play"),
      step: (steps) => this.#step(steps),
      active: () => true,
    });
    const by = (seconds) => () => this.jump(model.seconds + seconds);
    bindKeys({ j: by(-1), l: by(1), J: by(-10), L: by(10), Home: by(-Infinity), End: by(Infinity) });
    byId("scrubber").oninput = (event) => this.jump(Number(event.target.value));
    model.on("time choice", () => this.#show());
    model.on("choice", () => {
      if (this.#loop && this.#loop !== model.choice) this.stop();
    });
  }

  jump(seconds) {
    if (this.#loop) this.stop();
    this.model.seek(seconds);
  }

  stop() {
    this.#loop = null;
    this.ticker.pause();
  }

  // Over and over, with a little of what comes before and after.
  replay(choice) {
    this.model.choose(choice);
    this.#loop = choice;
    this.model.seek(choice.start - CONTEXT_SECONDS);
    this.ticker.play();
  }

  #tick() {
    const [model, now, loop] = [this.model, performance.now(), this.#loop];
    const passed = this.#shown?.exact && this.#isNear() ? (now - this.#lastTick) / 1000 : 0;
    const later = model.seconds + passed * Number(byId("speed").value);
    this.#lastTick = now;
    const over = later >= Math.min(model.state.seconds, (loop?.end ?? Infinity) + CONTEXT_SECONDS);
    if (model.stopped || (over && !loop)) this.stop();
    model.seek(over && loop ? loop.start - CONTEXT_SECONDS : later);
  }

  // Time waits for the picture after a jump.
  #isNear() {
    const lag = Math.abs(this.model.seconds - this.#shown.asked);
    return this.#shown.recording === this.model.recording && lag < 0.25 * Math.max(1, Number(byId("speed").value));
  }

  #step(steps) {
    this.#loop = null;
    const { before = 0, seconds = 0, after = 0.04 } = this.#shown ?? {};
    const neighbour = this.#isCurrent() && { [-1]: before, 1: after }[steps];
    const period = Math.max(seconds - before, after - seconds);
    this.model.seek(typeof neighbour === "number" ? neighbour : this.model.seconds + steps * period);
  }

  #isCurrent() {
    const [shown, { recording, seconds }] = [this.#shown, this.model];
    if (shown?.recording !== recording || !shown.exact) return false;
    return seconds === shown.asked || (shown.seconds <= seconds && seconds < shown.after - 0.001);
  }

  #show() {
    const { seconds, state, choice } = this.model;
    Object.assign(byId("scrubber"), { max: state.seconds, value: seconds });
    byId("time").textContent = `${clock(seconds, 2)} / ${clock(state.seconds, 0)}`;
    byId("screen").classList.toggle("within", seconds >= choice?.start && seconds < (choice.end ?? Infinity));
    if (!this.#loading) {
      this.#load().catch((error) => (this.stop(), this.model.fail(error))).finally(() => (this.#loading = false));
    }
  }

  // One request at a time, always for the latest time.
  async #load() {
    const [model, canvas] = [this.model, byId("picture")];
    this.#loading = true;
    if (!model.state.seconds) [canvas.width, this.#shown] = [0, null];
    while (!this.#isCurrent() && !model.stopped && model.state.seconds) {
      const { recording, seconds: asked } = model;
      const frame = await ask(`frame/${recording}?at=${asked}`);
      const image = await createImageBitmap(decoded(frame.jpeg));
      Object.assign(canvas, { width: image.width, height: image.height }).getContext("2d").drawImage(image, 0, 0);
      image.close();
      canvas.classList.toggle("seeking", !frame.exact);
      canvas.dataset.seconds = frame.exact ? frame.seconds : "";
      this.#shown = { ...frame, recording, asked };
    }
  }
}

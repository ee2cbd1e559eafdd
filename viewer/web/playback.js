// Play, pause and step, by button and by key.

import { bindKeys } from "./keys.js";

// Plays anything that is drawn step by step. It has the part of a video element's interface that the controls use.
export class Ticker extends EventTarget {
  #timer = null;

  constructor(tick, intervalSeconds) {
    super();
    Object.assign(this, { tick, intervalSeconds });
  }

  get paused() {
    return this.#timer === null;
  }

  play() {
    this.#timer ??= setInterval(this.tick, 1000 * this.intervalSeconds());
    this.dispatchEvent(new Event("play"));
  }

  pause() {
    clearInterval(this.#timer);
    this.#timer = null;
    this.dispatchEvent(new Event("pause"));
  }
}

// `media` is a video element or a Ticker. `step` gets a signed number of steps: one, or ten with Shift.
export function controlPlayback({ media, button, step, active }) {
  const toggle = () => (media.paused ? media.play() : media.pause());
  const stepper = (direction) => (event) => {
    media.pause();
    step(direction * (event.shiftKey ? 10 : 1));
  };
  for (const name of ["play", "pause", "emptied"]) {
    media.addEventListener(name, () => (button.textContent = media.paused ? "Play" : "Pause"));
  }
  button.addEventListener("click", toggle);
  bindKeys({ " ": toggle, ArrowLeft: stepper(-1), ArrowRight: stepper(1) }, active);
}

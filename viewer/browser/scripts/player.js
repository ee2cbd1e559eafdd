// The clip player. The tracks show at once; frames, weights and similar clips follow as they arrive.

import { ask } from "../../web/answers.js";
import { byId, element } from "../../web/dom.js";
import { bindKeys } from "../../web/keys.js";
import { controlPlayback, Ticker } from "../../web/playback.js";
import { Clip, picture } from "./clip.js";
import { drawScene, emphasis, legend, patchPicture } from "./drawing.js";
import { card } from "./list.js";

const CANVAS_PIXELS = 1280;
const HEAD_START_MS = 500;
const CLICK_PIXELS = 16;

export class Player {
  constructor(list) {
    this.list = list;
    this.clip = this.point = null;
    this.loading = new AbortController();
    for (const name of ["scrubber", "colour", "points", "trails", "unborn", "tokens", "boxes"]) {
      byId(name).oninput = () => this.draw();
    }
    const active = () => !byId("player").hidden;
    this.ticker = new Ticker(() => this.stepBy(1), () => this.stepSeconds());
    controlPlayback({ media: this.ticker, button: byId("play"), step: (steps) => this.stepBy(steps), active });
    bindKeys(this.shortcuts(), active);
    byId("back").onclick = () => (location.hash = "");
    byId("previous-clip").onclick = () => this.go(-1);
    byId("next-clip").onclick = () => this.go(1);
    byId("canvas").onclick = (event) => this.choose(event);
  }

  close() {
    this.loading.abort();
    this.ticker.pause();
    this.clip = this.point = null;
  }

  async open(id) {
    this.close();
    const { signal } = (this.loading = new AbortController());
    const part = async (name) => {
      const answer = await ask(`${name}/${this.list.numbers.get(id)}`, signal);
      signal.throwIfAborted();
      return answer;
    };
    this.id = byId("name").textContent = byId("name").title = id;
    byId("previous-clip").disabled = !this.list.neighbour(id, -1);
    byId("next-clip").disabled = !this.list.neighbour(id, 1);
    byId("similar").replaceChildren("Looking...");
    byId("notice").textContent = "Loading...";
    const clip = (this.clip = new Clip(await part("clip")));
    const factor = CANVAS_PIXELS / Math.max(...clip.size);
    Object.assign(byId("canvas"), { width: clip.size[0] * factor, height: clip.size[1] * factor });
    Object.assign(byId("scrubber"), { max: clip.steps - 1, value: Math.floor(clip.steps / 2) });
    this.draw();
    // The model's first answer keeps the server busy for seconds, so frames get a head start.
    const frames = this.addFrames(clip, part);
    await Promise.race([frames, new Promise((resolve) => setTimeout(resolve, HEAD_START_MS))]);
    await Promise.all([frames, this.addInsight(clip, part, signal)]);
  }

  async addFrames(clip, part) {
    const addresses = await part("frames");
    byId("notice").textContent = addresses
      ? ""
      : "The video has moved or changed, so its tokens stand in. --root names its new folder.";
    clip.pictures = addresses && (await Promise.all(addresses.map(picture)));
    this.draw();
  }

  async addInsight(clip, part, signal) {
    Object.assign(clip, await part("model"));
    this.draw();
    const cards = (await part("similar")).map(({ id, label, score }) =>
      card(this.list.numbers.get(id), id, [score.toFixed(2), label].filter(Boolean).join(", "), signal)
    );
    byId("similar").replaceChildren(...cards);
  }

  view() {
    const view = { step: byId("scrubber").valueAsNumber, point: this.point };
    for (const name of ["colour", "points"]) view[name] = byId(name).value;
    for (const name of ["trails", "unborn", "tokens", "boxes"]) view[name] = byId(name).checked;
    return view;
  }

  draw() {
    const [clip, view] = [this.clip, this.view()];
    if (!clip) return;
    drawScene(byId("canvas"), clip, view);
    byId("time").textContent = `frame ${clip.frames[view.step]}, ${clip.seconds[view.step].toFixed(2)} s`;
    byId("boxes").disabled = !clip.boxes;
    const swatch = ([colour, text]) => element("span", {}, element("i", { style: `background:${colour}` }), text);
    byId("legend").replaceChildren(...legend(clip, view.colour).map(swatch));
    const picked = clip.weights ? `; ${this.list.listing.model} picks ${clip.weights.filter(Boolean).length}` : "";
    const label = this.list.listing.labels[this.list.numbers.get(this.id)] ?? "No class";
    byId("facts").textContent = `${label}, ${clip.size.join(" x ")}, ${clip.points} points${picked}.`;
    this.describePoint(clip, view);
  }

  describePoint(clip, { point, tokens }) {
    const weight = clip.weights?.[point];
    const weighed = weight === undefined ? "" : weight ? `, weight ${weight.toPrecision(2)}` : ", not picked";
    byId("point-title").textContent = point === null
      ? "Click a point to follow it"
      : `Point ${point}${weighed}: the patches it reads`;
    const figures = Array.from({ length: point === null ? 0 : clip.samples }, (_, sample) => {
      const step = sample * clip.stride;
      const caption = element("figcaption", {}, `${clip.frames[step]}: ${clip.state(step, point)}`);
      return element("figure", {}, patchPicture(clip, sample, point, tokens), caption);
    });
    byId("patches").replaceChildren(...figures);
  }

  choose(event) {
    const [clip, view, box] = [this.clip, this.view(), byId("canvas").getBoundingClientRect()];
    let least = CLICK_PIXELS;
    this.point = null;
    for (let point = 0; point < (clip?.points ?? 0); point++) {
      const [x, y] = clip.at(view.step, point);
      const distance = Math.hypot(box.left + x * box.width - event.clientX, box.top + y * box.height - event.clientY);
      if (distance < least && emphasis(clip, view.step, point, view)) [least, this.point] = [distance, point];
    }
    this.draw();
  }

  stepBy(steps) {
    if (!this.clip) return;
    byId("scrubber").value = (byId("scrubber").valueAsNumber + steps + this.clip.steps) % this.clip.steps;
    this.draw();
  }

  stepSeconds() {
    const seconds = this.clip ? (this.clip.seconds.at(-1) - this.clip.seconds[0]) / (this.clip.steps - 1) : 0;
    return Math.min(Math.max(seconds, 0.05), 0.3);
  }

  go(direction) {
    const id = this.list.neighbour(this.id, direction);
    if (id) location.hash = `clip=${encodeURIComponent(id)}`;
  }

  shortcuts() {
    const colour = byId("colour");
    return {
      n: () => this.go(1),
      p: () => this.go(-1),
      c: () => this.draw(colour.selectedIndex = (colour.selectedIndex + 1) % colour.length),
      t: () => byId("tokens").click(),
      b: () => byId("boxes").click(),
      Escape: () => (this.point === null ? (location.hash = "") : this.draw(this.point = null)),
    };
  }
}

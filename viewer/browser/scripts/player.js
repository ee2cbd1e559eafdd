// The clip player. The tracks show at once; frames, weights and similar clips follow as they arrive.

import { ask, complain } from "../../web/answers.js";
import { byId, named } from "../../web/dom.js";
import { bindKeys } from "../../web/keys.js";
import { controlPlayback, Ticker } from "../../web/playback.js";
import { bindControls, change, DISPLAY, leaveClip, stepToClip, view } from "./address.js";
import { card, returnTo } from "./cards.js";
import { Clip, picture } from "./clip.js";
import { showDetails } from "./details.js";
import { drawScene, emphasis } from "./drawing.js";

const CANVAS_PIXELS = 1280;
const HEAD_START_MS = 500;
const CLICK_PIXELS = 16;
const NO_VIDEO = "The video has moved or changed, so its tokens stand in. --root names its new folder.";

export class Player {
  clip = null;
  loading = new AbortController();
  ticker = new Ticker(() => this.stepBy(1), () => this.clip?.stepSeconds ?? 1);

  constructor(list) {
    this.list = list;
    this.showControls = bindControls(DISPLAY, () => this.draw());
    byId("scrubber").oninput = () => this.show({ step: byId("scrubber").valueAsNumber });
    byId("back").onclick = () => leaveClip({ toList: true });
    byId("previous-clip").onclick = () => this.go(-1);
    byId("next-clip").onclick = () => this.go(1);
    byId("canvas").onclick = (event) => this.choose(event);
    addEventListener("resize", () => this.draw());
    const active = () => !byId("player").hidden;
    controlPlayback({ media: this.ticker, button: byId("play"), step: (steps) => this.stepBy(steps), active });
    bindKeys({
      n: () => this.go(1),
      p: () => this.go(-1),
      c: () => this.nextColouring(),
      t: () => byId("tokens").click(),
      b: () => byId("boxes").click(),
      Escape: () => (view.point < 0 ? leaveClip() : this.show({ point: -1 })),
    }, active);
  }

  // Nothing of one clip may stay under the name of the next.
  close() {
    this.loading.abort();
    this.ticker.pause();
    this.clip = null;
    byId("loaded").hidden = true;
    for (const name of ["notice", "remarks", "similar"]) byId(name).replaceChildren();
  }

  async open(row, memory) {
    const { signal } = (this.loading = new AbortController());
    const part = (name) => ask(`${name}/${row.number}`, signal);
    // Each part takes the place of its own word of waiting, whether it comes or fails.
    const failed = (place) => (error) => {
      if (!signal.aborted) byId(place).replaceChildren();
      complain(error);
    };
    this.row = row;
    this.showControls();
    byId("name").replaceChildren(named(row.id));
    byId("name").focus();
    byId("previous-clip").disabled = !this.list.neighbour(row.id, -1);
    byId("next-clip").disabled = !this.list.neighbour(row.id, 1);
    byId("notice").textContent = "Loading...";
    const answer = await part("clip").catch(failed("notice"));
    if (!answer) return;
    const clip = this.begin(new Clip(answer));
    scrollTo(0, memory.scroll);
    const untouched = scrollY;
    // The model's first answer keeps the server busy for seconds, so frames get a head start.
    const frames = this.addFrames(clip, part).catch(failed("notice"));
    await Promise.race([frames, new Promise((resolve) => setTimeout(resolve, HEAD_START_MS))]);
    await this.addInsight(clip, part, signal).catch(failed("similar"));
    if (!signal.aborted && scrollY === untouched) returnTo(byId("similar"), memory);
  }

  begin(clip) {
    const factor = CANVAS_PIXELS / Math.max(...clip.size);
    Object.assign(byId("canvas"), { width: clip.size[0] * factor, height: clip.size[1] * factor });
    byId("scrubber").max = clip.steps - 1;
    byId("similar").textContent = "Looking...";
    byId("loaded").hidden = false;
    if (view.step < 0 || view.step >= clip.steps) view.step = Math.floor(clip.steps / 2);
    if (view.point >= clip.points) view.point = -1;
    this.clip = clip;
    this.draw();
    return clip;
  }

  async addFrames(clip, part) {
    const addresses = await part("frames");
    clip.pictures = addresses && (await Promise.all(addresses.map(picture)));
    if (clip !== this.clip) return;
    byId("notice").textContent = addresses ? "" : NO_VIDEO;
    this.draw();
  }

  async addInsight(clip, part, signal) {
    Object.assign(clip, await part("model"));
    this.draw();
    const cards = (await part("similar")).map(({ id, label, score }) =>
      card(this.list.byId.get(id), [score.toFixed(2), label], signal)
    );
    byId("similar").replaceChildren(...(cards.length ? cards : ["There is no other clip here."]));
  }

  show(changes) {
    change(changes);
    this.draw();
  }

  draw() {
    if (!this.clip) return;
    byId("scrubber").value = view.step;
    byId("remarks").replaceChildren(...this.list.remarks(this.row));
    drawScene(byId("canvas"), this.clip, view);
    showDetails(this.clip, view, this.row.label, this.list.listing.model);
  }

  choose(event) {
    const [clip, box] = [this.clip, byId("canvas").getBoundingClientRect()];
    let [least, nearest] = [CLICK_PIXELS, -1];
    for (let point = 0; point < clip.points; point++) {
      const [x, y] = clip.at(view.step, point);
      const distance = Math.hypot(box.left + x * box.width - event.clientX, box.top + y * box.height - event.clientY);
      if (distance < least && emphasis(clip, view.step, point, view)) [least, nearest] = [distance, point];
    }
    this.show({ point: nearest });
  }

  stepBy(steps) {
    const count = this.clip?.steps;
    if (count) this.show({ step: (view.step + (steps % count) + count) % count });
  }

  nextColouring() {
    const { options, selectedIndex } = byId("colour");
    this.show({ colour: options[(selectedIndex + 1) % options.length].value });
    this.showControls();
  }

  go(direction) {
    const id = this.list.neighbour(view.clip, direction);
    if (id) stepToClip(id);
  }
}

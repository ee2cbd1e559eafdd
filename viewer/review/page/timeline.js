// The timeline's zoom, and what the mouse does on it.

import { byId } from "../../web/dom.js";
import { drawTimeline, LANES } from "./drawing.js";

const EDGE_PIXELS = 5;
const DRAG_PIXELS = 4;
const NARROWEST_SECONDS = 2;
const FIRST_SECONDS = 180;
const SHORTEST_SECONDS = 0.05;

export class Timeline {
  view = { from: 0, to: FIRST_SECONDS };
  #recording = null;
  #dragged = null;
  #drawing = false;

  constructor(model, player, editor) {
    Object.assign(this, { model, player, editor, canvas: byId("timeline") });
    model.on("time", () => this.#keepInView());
    model.on("state choice", () => this.#redraw());
    new ResizeObserver(() => this.#redraw()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.#redraw();
    this.canvas.onpointerdown = (press) => press.button === 0 && this.#press(press);
    this.canvas.addEventListener("pointermove", (event) => {
      if (!event.buttons) this.canvas.style.cursor = this.#edgeAt(event) ? "col-resize" : "pointer";
    });
    this.canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
  }

  get span() {
    return this.view.to - this.view.from;
  }

  // With `around` at this share of its width.
  show(span, around = this.model.seconds, share = 0.5) {
    const whole = this.model.state.seconds || 1;
    span = Math.min(Math.max(span, NARROWEST_SECONDS), whole);
    const from = Math.min(Math.max(around - share * span, 0), whole - span);
    [this.view, this.#recording] = [{ from, to: from + span }, this.model.recording];
    this.#redraw();
  }

  #keepInView() {
    const [{ seconds, recording }, { from, to }] = [this.model, this.view];
    if (recording !== this.#recording) this.show(FIRST_SECONDS, seconds, 0);
    else if (seconds < from || seconds > to) this.show(this.span, seconds, 0.3);
    this.#redraw();
  }

  #redraw() {
    if (this.#drawing) return;
    this.#drawing = true;
    requestAnimationFrame(() => {
      this.#drawing = false;
      drawTimeline(this.canvas, this.model, this.view, this.#dragged);
    });
  }

  #share(event) {
    const { left, width } = this.canvas.getBoundingClientRect();
    return Math.min(Math.max((event.clientX - left) / width, 0), 1);
  }

  #secondsAt(event) {
    return this.view.from + this.#share(event) * this.span;
  }

  #laneAt(event) {
    return Object.keys(LANES).find((lane) => event.offsetY < LANES[lane][1]);
  }

  // Of two events that touch, the one that the pointer is in.
  #edgeAt(pointer) {
    const [seconds, lane, chosen] = [this.#secondsAt(pointer), this.#laneAt(pointer), this.model.choice];
    const reach = (EDGE_PIXELS * this.span) / this.canvas.clientWidth;
    const loose = lane !== "ruler" && chosen?.end !== undefined && chosen.kind !== "mark" ? [chosen] : [];
    const near = [...loose, ...this.model.events.filter(({ kind }) => kind === lane)]
      .filter(({ start, end }) => end - start > 2 * reach)
      .flatMap((event) => ["start", "end"].map((edge) => ({ event, edge })))
      .filter(({ event, edge }) => Math.abs(event[edge] - seconds) <= reach);
    return near.find(({ event }) => event.start <= seconds && seconds <= event.end) ?? near[0];
  }

  #wheel(event) {
    event.preventDefault();
    const pixels = (event.deltaX || event.deltaY) * (event.deltaMode ? 30 : 1);
    if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.show(this.span, this.view.from + (pixels / this.canvas.clientWidth) * this.span, 0);
    } else {
      const factor = Math.exp(event.deltaY * (event.deltaMode ? 0.1 : 0.003));
      this.show(this.span * factor, this.#secondsAt(event), this.#share(event));
    }
  }

  #press(press) {
    const [canvas, lane, held, first] = [this.canvas, this.#laneAt(press), this.#edgeAt(press), this.#secondsAt(press)];
    const marking = lane === "mark" || lane === "suggestion";
    canvas.setPointerCapture(press.pointerId);
    this.player.jump(first);
    canvas.onpointermove = (move) => {
      const now = this.#secondsAt(move);
      if ((held || marking) && (this.#dragged || Math.abs(move.clientX - press.clientX) >= DRAG_PIXELS)) {
        const fixed = held ? held.event[held.edge === "start" ? "end" : "start"] : first;
        this.#dragged = { start: Math.min(fixed, now), end: Math.max(fixed, now) };
      }
      this.model.seek(now);
    };
    canvas.onpointerup = canvas.onpointercancel = (release) => {
      const dragged = this.#dragged;
      this.#dragged =
        canvas.onpointermove =
        canvas.onpointerup =
        canvas.onpointercancel =
          null;
      this.#redraw();
      if (release.type === "pointercancel" || dragged?.end - dragged?.start < SHORTEST_SECONDS) return;
      if (dragged && held) this.editor.resize(held.event, dragged);
      else if (dragged) this.model.choose({ kind: "stretch", ...dragged });
      else if (marking) this.model.choose(this.model.eventAt(first) ?? null);
    };
  }
}

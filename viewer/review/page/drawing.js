// Draws the timeline. `view` has the seconds at its two ends.

import { clock, colour, title } from "./format.js";

// Top and bottom, in pixels.
export const LANES = { ruler: [0, 24], mark: [24, 60], suggestion: [60, 96], confidence: [96, 128] };
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200];
const TICK_PIXELS = 72;
const ACCENT = "#2f81f7";
const GREY = "#8b949e";

export function drawTimeline(canvas, model, view, dragged) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
  const x = (seconds) => ((seconds - view.from) / (view.to - view.from)) * width;
  const scene = { pen, x, view, width, height, state: model.state, ink: getComputedStyle(canvas).color };

  drawRuler(scene);
  drawConfidence(scene);
  for (const event of model.events) if (event.end > view.from && event.start < view.to) drawEvent(scene, event);
  const chosen = dragged ?? (model.choice && model.target);
  if (chosen) {
    const [left, wide] = [x(chosen.start), x(chosen.end) - x(chosen.start)];
    fill(pen, `${ACCENT}28`, left, 0, wide, height);
    for (const edge of [left, left + wide]) fill(pen, ACCENT, edge - 1, 0, 2, height);
  }
  fill(pen, scene.ink, x(model.seconds) - 0.75, 0, 1.5, height);
}

function fill(pen, style, ...box) {
  pen.fillStyle = style;
  pen.fillRect(...box);
}

function drawRuler({ pen, x, view, width, height, ink }) {
  const step = TICK_SECONDS.find((seconds) => x(seconds) - x(0) >= TICK_PIXELS) ?? TICK_SECONDS.at(-1);
  fill(pen, `${GREY}22`, 0, 0, width, LANES.ruler[1]);
  for (let tick = Math.ceil(view.from / step); tick * step < view.to; tick++) {
    const [left, text] = [x(tick * step), clock(tick * step, step < 1 ? 1 : 0)];
    fill(pen, `${GREY}44`, left, 0, 1, height);
    pen.fillStyle = ink;
    if (left + 6 + pen.measureText(text).width < width) pen.fillText(text, left + 4, LANES.ruler[1] / 2);
  }
}

// Each column shows its least sure moment, so that a doubt is seen at any zoom.
function drawConfidence({ pen, x, view, width, state }) {
  const [top, bottom] = LANES.confidence;
  const momentAt = (left) => Math.floor((view.from + (left / width) * (view.to - view.from)) * state.momentsASecond);
  for (let left = 0; left < width; left++) {
    const some = state.confidence.slice(momentAt(left), Math.max(momentAt(left) + 1, momentAt(left + 1)));
    if (some.length) fill(pen, `${GREY}99`, left, bottom, 1, (-(bottom - top - 3) * Math.min(...some)) / 100);
  }
  const unread = Math.max(0, x(state.measured));
  fill(pen, `${GREY}33`, unread, LANES.suggestion[0], Math.max(0, width - unread), bottom - LANES.suggestion[0]);
}

function drawEvent({ pen, x, width, state, ink }, event) {
  const [top, bottom] = LANES[event.kind];
  const [left, right] = [Math.max(-4, x(event.start)), Math.min(width + 4, x(event.end))];
  const [checked, wide] = [event.kind === "mark", Math.max(1, right - left - 1)];
  pen.globalAlpha = checked || wide < 4 ? 1 : 0.35;
  fill(pen, colour(event.label, state.classes), left, top + 4, wide, bottom - top - 8);
  pen.globalAlpha = 1;
  pen.fillRect(left, bottom - 7, wide, 3);
  pen.fillStyle = checked ? "#111" : ink;
  const start = Math.max(0, left) + 4;
  if (wide > 24) {
    pen.fillText(fitted(pen, title(event.label), Math.min(width, right) - start - 3), start, (top + bottom) / 2);
  }
}

function fitted(pen, text, pixels) {
  if (pen.measureText(text).width <= pixels) return text;
  const letters = [...text].slice(0, Math.max(0, pixels / 4));
  while (letters.length && pen.measureText(`${letters.join("")}…`).width > pixels) letters.pop();
  return letters.length > 2 ? `${letters.join("")}…` : "";
}

// Draws one moment of a clip: its picture, trails, points, boxes and the chosen point's patches.

import { element } from "../../web/dom.js";

const PALETTE = ["#ffc400", "#00c8ff", "#ff5aa0", "#6ee65a", "#ff8030", "#b48cff", "#00e6c8", "#ffffff"];
const STATE_COLOURS = { visible: "#6ee65a", hidden: "#ff5a5a", unborn: "#c8c8c8" };
const TRAIL_STEPS = 6;
const FAST = 0.5;

const ramp = (share) => `hsl(${230 - 230 * Math.min(share, 1)} 100% 60%)`;

export function legend(clip, colouring) {
  return {
    birth: Array.from(
      { length: Math.min(clip.samples - 1, PALETTE.length) },
      (_, sample) => [PALETTE[sample], sample + 1],
    ),
    speed: [[ramp(0), "still"], [ramp(0.5), `${FAST / 2}`], [ramp(1), `${FAST} frame sides a second`]],
    visibility: Object.entries(STATE_COLOURS).map(([state, colour]) => [colour, state]),
    weight: [[STATE_COLOURS.unborn, "not picked"], [ramp(0), "light"], [ramp(1), "heaviest"]],
  }[colouring];
}

function colourOf(clip, step, point, colouring) {
  const state = clip.state(step, point);
  if (colouring === "visibility" || state === "unborn") return STATE_COLOURS[state];
  if (colouring === "speed") return ramp(clip.speed(step, point) / FAST);
  if (colouring === "weight") {
    return clip.weights?.[point] ? ramp(Math.sqrt(clip.weights[point])) : STATE_COLOURS.unborn;
  }
  return PALETTE[clip.birth[point] % PALETTE.length];
}

// 0 for a point that is not drawn.
export function emphasis(clip, step, point, view) {
  if (clip.state(step, point) === "unborn" && !view.unborn) return 0;
  if (view.points === "alike" || !clip.weights) return 0.8;
  const weight = clip.weights[point];
  return weight ? 0.3 + 0.7 * Math.min(1, 2 * Math.sqrt(weight)) ** 2 : view.points === "picked" ? 0 : 0.2;
}

function backdrop(clip, step, tokens) {
  return !tokens && clip.pictures ? clip.pictures[step] : clip.tokenPictures[Math.round(step / clip.stride)];
}

export function drawScene(canvas, clip, view) {
  const pen = canvas.getContext("2d");
  const { width, height } = canvas;
  const unit = Math.max(width, height) / 480;
  const at = (step, point) => clip.at(step, point).map((value, axis) => value * (axis ? height : width));
  const line = (point, first, last) => {
    pen.beginPath();
    for (let step = first; step <= last; step++) pen.lineTo(...at(step, point));
    pen.stroke();
  };
  const mark = (point, radius) => {
    const [x, y] = at(view.step, point);
    const state = clip.state(view.step, point);
    pen.beginPath();
    if (state === "unborn") {
      pen.rect(x - radius, y, 2 * radius, 0);
      pen.rect(x, y - radius, 0, 2 * radius);
    } else pen.arc(x, y, radius, 0, 2 * Math.PI);
    if (state === "visible") pen.fill();
    else pen.stroke();
  };

  for (const tokens of view.tokens ? [false, true] : [false]) {
    const image = backdrop(clip, view.step, tokens);
    pen.globalAlpha = tokens ? 0.75 : 1;
    pen.imageSmoothingEnabled = image instanceof HTMLImageElement;
    const covered = clip.patchBox(0, 0, clip.cols, clip.rows, width, height);
    pen.drawImage(image, ...(image instanceof HTMLImageElement ? [0, 0, width, height] : covered));
  }
  pen.lineJoin = "round";
  pen.lineWidth = 0.9 * unit;
  for (let point = 0; point < clip.points; point++) {
    const strength = emphasis(clip, view.step, point, view);
    if (!strength) continue;
    pen.globalAlpha = strength * (view.point === null ? 1 : 0.4);
    pen.fillStyle = pen.strokeStyle = colourOf(clip, view.step, point, view.colour);
    if (view.trails && strength > 0.2 && clip.state(view.step, point) === "visible") {
      line(point, Math.max(view.step - TRAIL_STEPS, clip.bornAt(point)), view.step);
    }
    mark(point, (1.2 + 1.3 * strength) * unit);
  }

  pen.globalAlpha = 1;
  pen.lineWidth = 1.6 * unit;
  pen.font = `${9 * unit}px system-ui, sans-serif`;
  for (const [identity, score, x, y, w, h] of (view.boxes && clip.boxes?.[view.step]) || []) {
    const [left, top] = [(x - w / 2) * width, (y - h / 2) * height];
    pen.fillStyle = pen.strokeStyle = PALETTE[identity % PALETTE.length];
    pen.strokeRect(left, top, w * width, h * height);
    pen.fillText(`#${identity} ${score.toFixed(2)}`, left + 3 * unit, Math.max(top, 0) + 10 * unit);
  }

  if (view.point === null) return;
  pen.fillStyle = pen.strokeStyle = "#fff";
  for (let sample = clip.birth[view.point]; sample < clip.samples; sample++) {
    const [col, row] = clip.patch(sample, view.point);
    pen.lineWidth = (sample === Math.round(view.step / clip.stride) ? 1.8 : 0.5) * unit;
    pen.strokeRect(...clip.patchBox(col, row, 1, 1, width, height));
  }
  pen.lineWidth = 1.6 * unit;
  line(view.point, clip.bornAt(view.point), clip.steps - 1);
  mark(view.point, 4 * unit);
}

// The patch that a point reads in one sampled frame, with its neighbours around it.
export function patchPicture(clip, sample, point, tokens) {
  const canvas = element("canvas", { width: 96, height: 96 });
  const pen = canvas.getContext("2d");
  const [col, row] = clip.patch(sample, point);
  const image = backdrop(clip, sample * clip.stride, tokens);
  pen.imageSmoothingEnabled = image instanceof HTMLImageElement;
  pen.globalAlpha = sample < clip.birth[point] ? 0.25 : 1;
  const whole = image instanceof HTMLImageElement;
  const around = whole ? clip.patchBox(col - 1, row - 1, 3, 3, image.width, image.height) : [col - 1, row - 1, 3, 3];
  pen.drawImage(image, ...around, 0, 0, 96, 96);
  pen.strokeStyle = "#fff";
  pen.lineWidth = 2;
  pen.strokeRect(32, 32, 32, 32);
  return canvas;
}

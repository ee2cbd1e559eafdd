// Draws one moment of a clip: its picture, trails, points, boxes and the chosen point's patches.

import { element } from "../../web/dom.js";
import { colourOf, PALETTE } from "./colours.js";

const TRAIL_STEPS = 6;
// On the screen, however small the picture is.
const LABEL_PIXELS = 12;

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

function drawBackdrop(pen, clip, view) {
  const { width, height } = pen.canvas;
  pen.clearRect(0, 0, width, height);
  for (const tokens of view.tokens ? [false, true] : [false]) {
    const image = backdrop(clip, view.step, tokens);
    pen.globalAlpha = tokens ? 0.75 : 1;
    pen.imageSmoothingEnabled = image instanceof HTMLImageElement;
    const covered = clip.patchBox(0, 0, clip.cols, clip.rows, width, height);
    pen.drawImage(image, ...(image instanceof HTMLImageElement ? [0, 0, width, height] : covered));
  }
}

const placeOf = (pen, clip, step, point) =>
  clip.at(step, point).map((value, axis) => value * (axis ? pen.canvas.height : pen.canvas.width));

function trail(pen, clip, point, first, last) {
  const path = new Path2D();
  for (let step = first; step <= last; step++) path.lineTo(...placeOf(pen, clip, step, point));
  return path;
}

// A circle, or a cross before the point is born.
function marker(pen, clip, step, point, radius) {
  const [[x, y], path] = [placeOf(pen, clip, step, point), new Path2D()];
  if (clip.state(step, point) === "unborn") {
    path.rect(x - radius, y, 2 * radius, 0);
    path.rect(x, y - radius, 0, 2 * radius);
  } else path.arc(x, y, radius, 0, 2 * Math.PI);
  return path;
}

function rectangle(...box) {
  const path = new Path2D();
  path.rect(...box);
  return path;
}

// With a dark edge, so that it shows on any picture.
function strokeEdged(pen, path, colour, width, edge) {
  for (const [strokeStyle, lineWidth] of [["#000", width + 2 * edge], [colour, width]]) {
    Object.assign(pen, { strokeStyle, lineWidth }).stroke(path);
  }
}

function drawPoints(pen, clip, view, unit) {
  pen.lineWidth = 0.9 * unit;
  for (let point = 0; point < clip.points; point++) {
    const strength = emphasis(clip, view.step, point, view);
    if (!strength) continue;
    pen.globalAlpha = strength * (view.point < 0 ? 1 : 0.4);
    pen.fillStyle = pen.strokeStyle = colourOf(clip, view.step, point, view.colour);
    const visible = clip.state(view.step, point) === "visible";
    if (view.trails && strength > 0.2 && visible) {
      pen.stroke(trail(pen, clip, point, Math.max(view.step - TRAIL_STEPS, clip.bornAt(point)), view.step));
    }
    pen[visible ? "fill" : "stroke"](marker(pen, clip, view.step, point, (1.2 + 1.3 * strength) * unit));
  }
  pen.globalAlpha = 1;
}

function drawPeople(pen, rows, unit, fontSize) {
  const { width, height } = pen.canvas;
  Object.assign(pen, { font: `${fontSize}px system-ui, sans-serif`, textBaseline: "middle" });
  const [labels, down] = [[], 1.3 * fontSize];
  for (const [identity, score, x, y, w, h] of rows) {
    const [left, top] = [(x - w / 2) * width, (y - h / 2) * height];
    const colour = PALETTE[(identity - 1) % PALETTE.length];
    strokeEdged(pen, rectangle(left, top, w * width, h * height), colour, 1.4 * unit, 0.7 * unit);
    const text = ` #${identity} ${score.toFixed(2)} `;
    const across = pen.measureText(text).width;
    const label = { text, colour, across, x: Math.max(0, Math.min(left, width - across)), y: Math.max(0, top - down) };
    const covers = (other) =>
      Math.abs(other.y - label.y) < down && other.x < label.x + across && label.x < other.x + other.across;
    while (labels.some(covers)) label.y += unit;
    labels.push(label);
  }
  for (const { text, colour, across, x, y } of labels) {
    Object.assign(pen, { fillStyle: colour }).fillRect(x, y, across, down);
    Object.assign(pen, { fillStyle: "#000" }).fillText(text, x, y + down / 2);
  }
}

function drawChosen(pen, clip, { step, point }, unit) {
  const stroke = (path, width) => strokeEdged(pen, path, "#fff", width * unit, 0.7 * unit);
  for (let sample = clip.birth[point]; sample < clip.samples; sample++) {
    const box = clip.patchBox(...clip.patch(sample, point), 1, 1, pen.canvas.width, pen.canvas.height);
    stroke(rectangle(...box), sample === Math.round(step / clip.stride) ? 1.8 : 0.5);
  }
  stroke(trail(pen, clip, point, clip.bornAt(point), clip.steps - 1), 1.6);
  const mark = marker(pen, clip, step, point, 4 * unit);
  stroke(mark, 1.6);
  if (clip.state(step, point) === "visible") Object.assign(pen, { fillStyle: "#fff" }).fill(mark);
}

export function drawScene(canvas, clip, view) {
  const pen = Object.assign(canvas.getContext("2d"), { lineJoin: "round" });
  const screenPixel = canvas.width / (canvas.clientWidth || canvas.width);
  const unit = Math.max(Math.max(canvas.width, canvas.height) / 480, screenPixel);
  drawBackdrop(pen, clip, view);
  drawPoints(pen, clip, view, unit);
  if (view.boxes && clip.boxes) drawPeople(pen, clip.boxes[view.step], unit, LABEL_PIXELS * screenPixel);
  if (view.point >= 0) drawChosen(pen, clip, view, unit);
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
  strokeEdged(pen, rectangle(32, 32, 32, 32), "#fff", 2, 1.5);
  return canvas;
}

// What stands beside the picture: the legend, the clip's facts, and the chosen point's patches.

import { byId, element, named } from "../../web/dom.js";
import { legend } from "./colours.js";
import { patchPicture } from "./drawing.js";

function peopleText(clip, step) {
  if (clip.boxes === undefined) return "";
  if (!clip.boxes) return "No boxes: `tats stad extract` has not seen this clip.";
  if (clip.boxes[step].length) return "";
  return `DETR found no person in this ${clip.boxes.some((rows) => rows.length) ? "frame" : "clip"}.`;
}

function describePoint(clip, { point, tokens }) {
  if (point < 0) {
    byId("point-title").textContent = "Click a point to follow it";
    return byId("patches").replaceChildren();
  }
  const weight = clip.weights?.[point];
  const weighed = weight === undefined ? "" : weight ? `, weight ${weight.toPrecision(2)}` : ", not picked";
  byId("point-title").textContent = `Point ${point}${weighed}: the patches it reads`;
  const figures = Array.from({ length: clip.samples }, (_, sample) => {
    const step = sample * clip.stride;
    const caption = element("figcaption", {}, `frame ${clip.frames[step]}`, element("br"), clip.state(step, point));
    return element("figure", {}, patchPicture(clip, sample, point, tokens), caption);
  });
  byId("patches").replaceChildren(...figures);
}

export function showDetails(clip, view, label, model) {
  byId("time").textContent = `frame ${clip.frames[view.step]}, ${clip.seconds[view.step].toFixed(2)} s`;
  byId("boxes").disabled = !clip.boxes;
  byId("people").textContent = peopleText(clip, view.step);
  const swatch = ([colour, text]) => element("span", {}, element("i", { style: `background:${colour}` }), text);
  byId("legend").replaceChildren(...legend(clip, view.colour).map(swatch));
  const picked = clip.weights ? ["; ", named(model), ` picks ${clip.weights.filter(Boolean).length}`] : [];
  const sizes = `, ${clip.size.join(" x ")}, ${clip.points} points`;
  byId("facts").replaceChildren(named(label ?? "No class"), sizes, ...picked, ".");
  describePoint(clip, view);
}

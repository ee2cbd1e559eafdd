// How times and classes look, and files that come as text.

import { NONE } from "./model.js";

const HUES = [212, 28, 140, 330, 268, 52, 182, 2, 92];

export const decoded = (base64) => new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))]);

export function clock(seconds, decimals = 1) {
  const rounded = Number(seconds.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

export const percent = (share) => `${Math.round(100 * share)}%`;

export const title = (label) => (label === NONE ? "None of these" : label);

// Light enough for black text.
export function colour(label, classes) {
  const place = classes.findIndex(({ name }) => name === label);
  if (place < 0) return "#a8afb9";
  const round = Math.floor(place / HUES.length);
  return `hsl(${HUES[place % HUES.length] + 13 * round} ${round % 2 ? 45 : 75}% ${round % 3 === 1 ? 76 : 66}%)`;
}

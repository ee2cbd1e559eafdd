// The ways of colouring points, and their legends.

// With no white, which is the chosen point's.
export const PALETTE = ["#ffc400", "#00c8ff", "#ff5aa0", "#6ee65a", "#ff8030", "#b48cff", "#00e6c8"];
const STATE_COLOURS = { visible: "#6ee65a", hidden: "#ff5a5a", unborn: "#c8c8c8" };
const FAST = 0.5;

const ramp = (share) => `hsl(${230 - 230 * Math.min(share, 1)} 100% 60%)`;

// By the video's own frame numbers, as the patches and the scrubber are.
function births(clip) {
  const samples = [...new Set(clip.birth)].sort((one, other) => one - other);
  const frames = (place) => samples.filter((sample) => sample % PALETTE.length === place);
  return PALETTE.map((colour, place) => [colour, frames(place).map((sample) => clip.frames[sample * clip.stride])])
    .filter(([, numbers]) => numbers.length)
    .map(([colour, numbers]) => [colour, `frame ${numbers.join(", ")}`]);
}

export function legend(clip, colouring) {
  return {
    birth: births(clip),
    speed: [[ramp(0), "still"], [ramp(0.5), `${FAST / 2}`], [ramp(1), `${FAST} frame sides a second`]],
    visibility: Object.entries(STATE_COLOURS).map(([state, colour]) => [colour, state]),
    weight: [[STATE_COLOURS.unborn, "not picked"], [ramp(0), "light"], [ramp(1), "heaviest"]],
  }[colouring];
}

export function colourOf(clip, step, point, colouring) {
  const state = clip.state(step, point);
  if (colouring === "visibility" || state === "unborn") return STATE_COLOURS[state];
  if (colouring === "speed") return ramp(clip.speed(step, point) / FAST);
  if (colouring === "weight") {
    return clip.weights?.[point] ? ramp(Math.sqrt(clip.weights[point])) : STATE_COLOURS.unborn;
  }
  return PALETTE[clip.birth[point] % PALETTE.length];
}

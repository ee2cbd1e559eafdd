// The view's state lives in the address, so Back, a reload and a link all show the same view.
// The history entry holds the rest: the scroll, the card that was opened, and the views that Esc returns to.

export const FILTERS = { search: "", label: "", split: "", state: "" };
export const DISPLAY = { colour: "birth", points: "weighed", trails: true, unborn: false, tokens: false, boxes: true };
const DEFAULTS = { clip: "", step: -1, point: -1, ...FILTERS, page: 1, ...DISPLAY };
// Browsers refuse more than a few writes a second.
const SAVE_MS = 400;

export const view = { ...DEFAULTS };
let memory, render;
let timer = null;

function parsed(hash) {
  const given = new URLSearchParams(hash.slice(1));
  const value = (text, usual) => {
    if (text === null) return usual;
    if (typeof usual === "number") return /^\d+$/.test(text) ? Number(text) : usual;
    return typeof usual === "boolean" ? text === "true" : text;
  };
  return Object.fromEntries(Object.entries(DEFAULTS).map(([name, usual]) => [name, value(given.get(name), usual)]));
}

function hashOf(state) {
  return `#${new URLSearchParams(Object.entries(state).filter(([name, value]) => value !== DEFAULTS[name]))}`;
}

const display = () => Object.fromEntries(Object.keys(DISPLAY).map((name) => [name, view[name]]));

function save() {
  clearTimeout(timer);
  timer = null;
  history.replaceState(memory, "", hashOf(view));
}

function saveSoon() {
  timer ??= setTimeout(save, SAVE_MS);
}

export function change(changes) {
  Object.assign(view, changes);
  saveSoon();
}

// Keeps these controls, whose ids are the names, in step with the view.
export function bindControls(defaults, changed) {
  const controls = Object.keys(defaults).map((name) => document.getElementById(name));
  const property = (control) => (control.type === "checkbox" ? "checked" : "value");
  for (const control of controls) {
    control.oninput = () => {
      change({ [control.id]: control[property(control)] });
      changed();
    };
  }
  return () => {
    for (const control of controls) {
      control[property(control)] = view[control.id];
      if (control.selectedIndex === -1) control.value = view[control.id] = defaults[control.id];
    }
  };
}

function arrive(state, remembered) {
  Object.assign(view, state);
  memory = { scroll: 0, card: "", parents: [], ...remembered };
  render(memory);
}

function visit(state, remembered) {
  save();
  history.pushState(remembered, "", hashOf(state));
  arrive(state, remembered);
}

const showing = (clip) => ({ ...view, clip, step: -1, point: -1 });

export const linkTo = (clip) => hashOf(showing(clip));

// From a card: Esc comes back here.
export function openClip(clip) {
  Object.assign(memory, { card: clip, scroll: scrollY });
  visit(showing(clip), { parents: [...memory.parents, { state: { ...view }, scroll: scrollY, card: clip }] });
}

// In place of the clip that is open. The list will then have to seek its card.
export function stepToClip(clip) {
  const parents = memory.parents.map((
    parent,
    _,
    all,
  ) => (all.length > 1 ? parent : { ...parent, card: clip, seek: true }));
  visit(showing(clip), { parents });
}

// To the view that the clip was opened from, or straight to the list.
export function leaveClip({ toList = false } = {}) {
  const list = { state: showing(""), card: view.clip, seek: true };
  const parents = memory.parents[0]?.state.clip === "" ? memory.parents : [list, ...memory.parents];
  const depth = toList ? 0 : parents.length - 1;
  const { state, ...remembered } = parents[depth];
  visit({ ...state, ...display() }, { ...remembered, parents: parents.slice(0, depth) });
}

// `show` gets the entry's memory whenever the view becomes another.
export function followAddress(show) {
  render = show;
  history.scrollRestoration = "manual";
  addEventListener("popstate", () => {
    const state = parsed(location.hash);
    // The list shows none of the player's choices, so going back to it should not undo them.
    arrive(state.clip || !history.state ? state : { ...state, ...display() }, history.state);
  });
  addEventListener("scroll", () => {
    memory.scroll = scrollY;
    saveSoon();
  });
  // What the user has finished doing is saved before they can leave.
  for (const name of ["click", "change", "keyup", "scrollend"]) addEventListener(name, () => timer && save());
  arrive(parsed(location.hash), history.state);
}

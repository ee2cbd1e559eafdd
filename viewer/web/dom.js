// Makes and finds elements. Users' text only ever becomes text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A user's name within a sentence. If it is written right to left, it still keeps its place.
export const named = (text) => element("bdi", {}, text);

// A clip's card, and what is said of a doubtful or failed clip.

import { ask, complain, ServerStopped } from "../../web/answers.js";
import { element, named } from "../../web/dom.js";
import { linkTo, openClip } from "./address.js";

function remark(className, title, text, remedy) {
  return element(
    "div",
    { className: `remark ${className}` },
    element("b", {}, `${title}: `),
    text,
    element("div", { className: "quiet" }, remedy),
  );
}

export const failure = (error, remedy = "") => remark("error", "Failed", error, remedy);

export function doubtsOf(number, { kinds, figures }) {
  return Object.entries(kinds)
    .filter(([kind]) => figures[kind][number])
    .map(([kind, { title, reason, remedy }]) =>
      remark("doubt", title, `${figures[kind][number]}.`, `${reason} ${remedy}`)
    );
}

// `details` are short texts. A row with no number failed, and cannot be opened.
export function card(row, details, signal) {
  const parts = details.filter(Boolean).flatMap((detail) => [", ", named(detail)]).slice(1);
  const text = [element("div", {}, named(row.id)), element("div", { className: "quiet" }, ...parts)];
  if (row.number === undefined) return element("div", { className: "card" }, ...text, failure(row.error, row.remedy));
  const image = element("img", { alt: "" });
  const made = element("a", { className: "card", href: linkTo(row.id) }, image, ...text);
  made.dataset.clip = row.id;
  made.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    openClip(row.id);
  };
  ask(`thumbnail/${row.number}`, signal).then(
    (address) => (image.src = address),
    (error) => (error instanceof ServerStopped ? complain(error) : made.append(failure(error.message))),
  );
  return made;
}

// Puts the scroll and the focus back as they were when a card of `cards` was opened.
export function returnTo(cards, { scroll, card }) {
  scrollTo(0, scroll);
  [...cards.children].find((child) => child.dataset.clip === card)?.focus({ preventScroll: true });
}

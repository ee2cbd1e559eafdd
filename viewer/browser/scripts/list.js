// The list: search, filters, thumbnails and paging.

import { ask, complain } from "../../web/answers.js";
import { byId, element } from "../../web/dom.js";

const PAGE_CLIPS = 48;
const LITTLE_MOTION = 0.1;
const LOW_VISIBILITY = 0.7;

// With no number the clip cannot be opened: it failed.
export function card(number, id, detail, signal) {
  const text = [element("div", { title: id }, id), element("div", { className: "quiet" }, detail)];
  if (number === undefined) return element("div", { className: "card" }, ...text);
  const image = element("img", { alt: "" });
  ask(`thumbnail/${number}`, signal).then((address) => (image.src = address), complain);
  return element("a", { className: "card", href: `#clip=${encodeURIComponent(id)}` }, image, ...text);
}

export class List {
  constructor(listing) {
    this.listing = listing;
    this.rows = listing.ids.map((id, number) => ({
      id,
      number,
      label: listing.labels[number],
      split: listing.splits[number],
    }));
    this.numbers = new Map(listing.ids.map((id, number) => [id, number]));
    this.shown = this.rows;
    this.page = 0;
    this.loading = new AbortController();
    for (const name of ["label", "split"]) {
      const values = new Set([...listing[`${name}s`], ...listing.failed.map((row) => row[name])]);
      for (const value of [...values].filter(Boolean).sort()) byId(name).append(new Option(value, value));
      byId(name).hidden = byId(name).length === 1;
    }
    for (const name of ["search", "label", "split", "state"]) byId(name).oninput = () => this.filter().catch(complain);
    byId("filters").onsubmit = (event) => event.preventDefault();
    byId("previous-page").onclick = () => this.turnTo(this.page - 1);
    byId("next-page").onclick = () => this.turnTo(this.page + 1);
    byId("page").onchange = () => this.turnTo(Math.round(byId("page").value) - 1);
  }

  async filter() {
    if (["still", "hidden"].includes(byId("state").value) && !this.statistics) {
      byId("count").textContent = "Measuring the tracks...";
      this.statistics = await ask("statistics");
    }
    const [label, split, state] = ["label", "split", "state"].map((name) => byId(name).value);
    const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const rows = { "": [...this.rows, ...this.listing.failed], failed: this.listing.failed }[state] ?? this.rows;
    this.shown = rows.filter(
      (row) =>
        (!label || row.label === label) &&
        (!split || row.split === split) &&
        (state !== "still" || this.statistics?.motion[row.number] < LITTLE_MOTION) &&
        (state !== "hidden" || this.statistics?.visibility[row.number] < LOW_VISIBILITY) &&
        words.every((word) => `${row.id} ${row.label ?? ""}`.toLowerCase().includes(word)),
    );
    this.turnTo(0);
  }

  turnTo(page) {
    const pages = Math.max(1, Math.ceil(this.shown.length / PAGE_CLIPS));
    this.page = Math.min(Math.max(page, 0), pages - 1);
    Object.assign(byId("page"), { value: this.page + 1, max: pages });
    byId("pages").textContent = `of ${pages}`;
    byId("previous-page").disabled = this.page === 0;
    byId("next-page").disabled = this.page === pages - 1;
    byId("count").textContent = `${this.shown.length.toLocaleString("en")} shown`;
    this.stopLoading();
    if (byId("list").hidden) return;
    const rows = this.shown.slice(this.page * PAGE_CLIPS, (this.page + 1) * PAGE_CLIPS);
    byId("cards").replaceChildren(...rows.map((row) => this.cardOf(row)));
  }

  // A browser opens few connections, and a clip should not queue behind thumbnails.
  stopLoading() {
    this.loading.abort();
    this.loading = new AbortController();
  }

  cardOf(row) {
    const made = card(row.number, row.id, [row.label, row.split].filter(Boolean).join(", "), this.loading.signal);
    if (row.error) made.append(element("div", { className: "error" }, `Failed: ${row.error}`));
    return made;
  }

  neighbour(id, direction) {
    const rows = this.shown.filter((row) => !row.error);
    return rows[rows.findIndex((row) => row.id === id) + direction]?.id;
  }
}

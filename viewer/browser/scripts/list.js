// The list: search, filters, thumbnails and paging.

import { byId } from "../../web/dom.js";
import { bindKeys } from "../../web/keys.js";
import { bindControls, change, FILTERS, view } from "./address.js";
import { card, doubtsOf, returnTo } from "./cards.js";

const PAGE_CLIPS = 48;

export class List {
  loading = new AbortController();
  // Null until the tracks have been measured.
  doubts = null;

  constructor(listing) {
    this.listing = listing;
    this.rows = listing.ids.map((id, number) => ({
      id,
      number,
      label: listing.labels[number],
      split: listing.splits[number],
    }));
    this.byId = new Map(this.rows.map((row) => [row.id, row]));
    for (const name of ["label", "split"]) {
      const values = new Set([...this.rows, ...listing.failed].map((row) => row[name]));
      for (const value of [...values].filter(Boolean).sort()) byId(name).append(new Option(value, value));
      byId(name).hidden = byId(name).length === 1;
    }
    for (const [kind, { title }] of Object.entries(listing.doubts)) byId("state").append(new Option(title, kind));
    this.showFilters = bindControls(FILTERS, () => this.turnTo(1));
    byId("filters").onsubmit = (event) => event.preventDefault();
    byId("previous-page").onclick = () => this.turnTo(view.page - 1);
    byId("next-page").onclick = () => this.turnTo(view.page + 1);
    byId("page").onchange = () => this.turnTo(Math.round(byId("page").value));
    bindKeys({ "/": () => byId("search").focus() }, () => !byId("list").hidden);
  }

  open(memory) {
    this.showFilters();
    const place = memory.seek ? this.matching().findIndex((row) => row.id === memory.card) : -1;
    memory.seek = false;
    this.turnTo(place < 0 ? view.page : 1 + Math.floor(place / PAGE_CLIPS));
    returnTo(byId("cards"), memory);
    if (place >= 0) document.activeElement.scrollIntoView({ block: "nearest" });
  }

  // A browser opens few connections, and a clip should not queue behind thumbnails.
  close() {
    this.loading.abort();
    this.loading = new AbortController();
  }

  matching() {
    const { search, label, split, state } = view;
    const words = search.toLowerCase().split(/\s+/).filter(Boolean);
    const inState = (row) => (state === "failed" ? row.error : this.doubts?.figures[state]?.[row.number]);
    return [...this.rows, ...this.listing.failed].filter(
      (row) =>
        (!label || row.label === label) &&
        (!split || row.split === split) &&
        (!state || inState(row)) &&
        words.every((word) => `${row.id} ${row.label ?? ""}`.toLowerCase().includes(word)),
    );
  }

  turnTo(page) {
    change({ page });
    this.draw();
  }

  draw() {
    const rows = this.matching();
    const pages = Math.max(1, Math.ceil(rows.length / PAGE_CLIPS));
    const page = (view.page = Math.min(Math.max(view.page, 1), pages));
    Object.assign(byId("page"), { value: page, max: pages });
    byId("pages").textContent = `of ${pages}`;
    byId("previous-page").disabled = page === 1;
    byId("next-page").disabled = page === pages;
    byId("count").textContent = this.count(rows);
    this.close();
    const cards = rows.slice((page - 1) * PAGE_CLIPS, page * PAGE_CLIPS).map((row) => {
      const made = card(row, [row.label, row.split], this.loading.signal);
      made.append(...this.remarks(row));
      return made;
    });
    byId("cards").replaceChildren(...cards);
  }

  count(rows) {
    if (view.state in this.listing.doubts && !this.doubts) return "Measuring the tracks...";
    const outside = this.doubts?.outside?.[view.state];
    const more = outside ? `; ${outside.toLocaleString("en")} more in the store, which --serve shows` : "";
    return `${rows.length.toLocaleString("en")} shown${more}`;
  }

  remarks(row) {
    return this.doubts ? doubtsOf(row.number, { kinds: this.listing.doubts, ...this.doubts }) : [];
  }

  neighbour(id, direction) {
    const rows = this.matching().filter((row) => !row.error);
    return rows[rows.findIndex((row) => row.id === id) + direction]?.id;
  }
}

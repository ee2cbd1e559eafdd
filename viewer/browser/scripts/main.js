// Shows the list, or the clip that the address names after its #.

import { ask, complain } from "../../web/answers.js";
import { byId } from "../../web/dom.js";
import { bindKeys } from "../../web/keys.js";
import { List } from "./list.js";
import { Player } from "./player.js";

async function start() {
  const listing = await ask("listing");
  const list = new List(listing);
  const player = new Player(list);
  const counts = [
    `${listing.total.toLocaleString("en")} clips`,
    listing.ids.length < listing.total && `${listing.ids.length} of them in this page`,
    listing.failed.length && `${listing.failed.length} failed`,
    listing.pending && `${listing.pending} not extracted yet`,
  ];
  document.title = byId("store").textContent = listing.store;
  byId("summary").textContent = counts.filter(Boolean).join(", ");

  let listScroll = 0;
  const route = () => {
    const id = new URLSearchParams(location.hash.slice(1)).get("clip");
    const known = list.numbers.has(id);
    if (!byId("list").hidden) listScroll = scrollY;
    [byId("list").hidden, byId("player").hidden, byId("problem").hidden] = [known, !known, true];
    list.turnTo(list.page);
    scrollTo(0, known ? 0 : listScroll);
    if (known) player.open(id).catch(complain);
    else player.close();
    if (id && !known) complain(new Error(`There is no clip ${id} here.`));
  };
  byId("list").hidden = true;
  await list.filter();
  route();
  addEventListener("hashchange", route);
  bindKeys({ "/": () => byId("search").focus() }, () => !byId("list").hidden);
}

start().catch(complain);

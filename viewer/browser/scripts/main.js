// Shows the list, or the clip that the address names.

import { ask, complain } from "../../web/answers.js";
import { byId } from "../../web/dom.js";
import { followAddress, view } from "./address.js";
import { List } from "./list.js";
import { Player } from "./player.js";

// An older store's tracks take long to measure, and the list does not wait for that.
const DOUBTS_WAIT_MS = 1000;

function describeStore(listing) {
  const counts = [
    `${listing.total.toLocaleString("en")} clips`,
    listing.ids.length < listing.total && `${listing.ids.length} of them in this page`,
    listing.failed.length && `${listing.failed.length} failed`,
    listing.pending && `${listing.pending} not extracted yet`,
  ];
  document.title = byId("store").textContent = listing.store;
  byId("summary").textContent = counts.filter(Boolean).join(", ");
}

async function start() {
  const listing = await ask("listing");
  describeStore(listing);
  const list = new List(listing);
  const player = new Player(list);
  const measured = ask("doubts").then((doubts) => {
    list.doubts = doubts;
    if (!byId("list").hidden) list.draw();
    player.draw();
  }, complain);
  await Promise.race([measured, new Promise((resolve) => setTimeout(resolve, DOUBTS_WAIT_MS))]);

  followAddress((memory) => {
    const row = list.byId.get(view.clip);
    [byId("list").hidden, byId("player").hidden, byId("problem").hidden] = [Boolean(row), !row, true];
    list.close();
    player.close();
    if (row) return player.open(row, { ...memory });
    const failed = listing.failed.find(({ id }) => id === view.clip);
    if (view.clip) complain(new Error(failed?.error ?? `There is no clip ${view.clip} here.`));
    view.clip = "";
    list.open(memory);
  });
}

start().catch(complain);

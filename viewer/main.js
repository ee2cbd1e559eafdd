// Shows the list, or the clip that the address names after its #.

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
    const id = new URLSearchParams(`id=${location.hash.slice(1)}`).get("id");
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
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (byId("list").hidden) {
      if (player.press(event.key)) event.preventDefault();
    } else if (event.key === "/" && event.target !== byId("search")) {
      event.preventDefault();
      byId("search").focus();
    }
  });
}

start().catch(complain);

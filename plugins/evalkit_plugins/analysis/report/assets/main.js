// Lays the page out.

const grid = new Grid((index, column) => unpacked.then(() => dialog.show(index, column)));
const dialog = new CaseDialog(grid);

function sideBySide(name, ...cards) {
  return cards.some(Boolean) && h("div", { class: `pair ${name}` }, cards);
}

function openLinkedCase() {
  const link = new URLSearchParams(location.hash.slice(1));
  const index = grid.shown.findIndex((row) => row.id === link.get("case"));
  const column = data.systems.findIndex((_, n) => letter(n) === link.get("system"));
  if (index >= 0) dialog.show(index, column < 0 ? grid.columnFor(grid.shown[index]) : column);
}

fill(
  document.querySelector("main"),
  masthead(),
  verdictCard(),
  sideBySide("uneven", systemsCard(), tradeOffCard()),
  grid.element,
  sideBySide(
    "even",
    trendCard(),
    auditCard((spots) => grid.reveal(spots)),
  ),
  tablesCard(),
  dialog.element,
);

addEventListener("keydown", (event) => {
  if (event.key !== "/" || dialog.element.open || event.target === grid.search) return;
  event.preventDefault();
  grid.search.focus();
});

await unpacked;
addEventListener("hashchange", openLinkedCase);
openLinkedCase();

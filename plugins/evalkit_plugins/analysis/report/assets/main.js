// Lays the page out, and shows what its address asks for.

const address = new Address((parameters) => {
  grid.apply(new Filter(parameters));
  dialog.apply(parameters.get("case"), columnOf(parameters.get("system")));
});
const grid = new Grid(address);
const dialog = new CaseDialog(address, grid);

/** Lists some cases, whatever was filtered before. */
function listCases(parameters) {
  address.visit(parameters);
  grid.reveal();
}

function sideBySide(name, ...cards) {
  return cards.some(Boolean) && h("div", { class: `pair ${name}` }, cards);
}

fill(
  document.querySelector("main"),
  masthead(() => grid.reveal()),
  verdictCard(listCases, (id, column) => address.openCase(id, column)),
  sideBySide("uneven", systemsCard(), tradeOffCard()),
  grid.element,
  sideBySide(
    "even",
    trendCard(),
    auditCard((spots) => listCases({ spots: spots.join(".") })),
  ),
  tablesCard(),
  dialog.element,
);
address.load();

addEventListener("keydown", (event) => {
  const { search } = grid.controls;
  if (event.key !== "/" || dialog.element.open || event.target === search) return;
  event.preventDefault();
  search.focus();
});

// The page is painted first, and its tables take their shape in the frame after that.
await new Promise(requestAnimationFrame);
await new Promise(requestAnimationFrame);
await pause();
if (location.hash.length > 1 && !scrollY) grid.element.scrollIntoView();
await unpackDetails();
grid.refresh();
dialog.refresh();

// The masthead, the systems and the closing tables.

function masthead(onskip) {
  function switchTheme() {
    const { style } = document.documentElement;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    style.colorScheme = (style.colorScheme || system) === "dark" ? "light" : "dark";
  }
  return h(
    "header",
    { class: "masthead" },
    h("button", { class: "skip", onclick: onskip }, "Skip to the cases"),
    h("h1", { dir: "auto" }, data.suite),
    h("p", {}, data.byline.join(" · ")),
    iconButton("theme", "Switch between light and dark", switchTheme),
  );
}

function intervalBar(system, index, place) {
  const at = (value) => `${place(value)}%`;
  return h(
    "div",
    { class: "interval", "aria-hidden": true, ...hue(index) },
    h("i", { class: "span", "--from": at(system.interval[0]), "--to": at(system.interval[1]) }),
    system.change && h("i", { class: "before", "--at": at(system.change.before) }),
    h("i", { class: "now", "--at": at(system.rate.value) }),
  );
}

function systemsCard() {
  const rated = data.systems.filter((system) => system.rate);
  const ends = rated.flatMap((system) => present([system.interval, system.change?.before]));
  const ticks = ticksFor(ends.length ? ends : [0], 0, 1);
  const place = scale({ ticks }, 0, 100);
  const ruler = h(
    "div",
    { class: "ruler", title: "" },
    [ticks[0], ticks.at(-1)].map((tick) => h("span", {}, percent(tick))),
  );
  const columns = [
    ["system", (_, index) => systemLabel(index, "name")],
    [data.figureName, ({ figure }) => figure && h("b", {}, figure.text)],
    ["pass rate", ({ rate }) => rate && h("b", {}, rate.text)],
    [ruler, (system, index) => system.rate && intervalBar(system, index, place)],
    ["95% CI", (system) => system.rate && system.intervalText],
    ["score", ({ score, rate }) => (score?.value === rate?.value ? null : score?.text)],
    ["change", ({ change }) => change?.text],
    ["errors", ({ errors }) => (errors ? count(errors) : null)],
    ["cost / 1k", ({ cost }) => cost?.text],
    ["p50", ({ p50 }) => p50?.text],
  ].filter(([, cell]) => data.systems.some((system, index) => cell(system, index)));
  const rows = data.systems.map((system, index) =>
    columns.map(([, cell]) => cell(system, index) ?? "-"),
  );
  const partlyPriced = data.systems
    .filter(({ cost, unpriced }) => cost && unpriced)
    .map(({ short, unpriced }) => `${count(unpriced)} of ${short}`);
  const key = [
    rated.length > 0 && "Bars are 95% intervals of the pass rate.",
    rated.some((system) => system.change) &&
      " A ring marks the baseline. The ring and the change count only cases that both runs have.",
    partlyPriced.length > 0 &&
      ` Costs leave out the results that have none: ${listOf(partlyPriced)}.`,
  ];
  return card(
    "systems",
    "Systems",
    null,
    table(
      columns.map(([title]) => title),
      rows,
      [...columns.keys()].slice(1),
    ),
    key.some(Boolean) && note(key),
  );
}

function tablesCard() {
  const tables = data.tables.map(({ title, header, rows, right, more, isOpen }) =>
    disclosure(
      title,
      isOpen,
      table(header, rows, right),
      more > 0 && note(`… and ${count(more)} more, which are left out.`),
    ),
  );
  return card("more", "In detail", null, tables);
}

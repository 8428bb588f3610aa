// The masthead, the verdict, the systems and the closing tables.

function masthead() {
  function switchTheme() {
    const { style } = document.documentElement;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    style.colorScheme = (style.colorScheme || system) === "dark" ? "light" : "dark";
  }
  return h(
    "header",
    { class: "masthead" },
    h("a", { class: "skip", href: "#cases" }, "Skip to the cases"),
    h("h1", {}, data.suite),
    h("p", {}, data.byline.join(" · ")),
    iconButton("theme", "Switch between light and dark", switchTheme),
  );
}

function verdictCard() {
  const { kind, isUnchecked, word, headline, against, reasons, notes, tiles } = data.verdict;
  const [tone, sign] = isUnchecked
    ? ["unjudged", "unjudged"]
    : {
        pass: ["passed", "passed"],
        fail: ["failed", "failed"],
        "cannot-judge": ["mixed", "error"],
      }[kind];
  const lines = (texts, attributes) =>
    texts.length > 0 &&
    h(
      "ul",
      attributes,
      texts.map((text) => h("li", {}, text)),
    );
  return h(
    "section",
    { id: "verdict", class: `card ${tone}`, "aria-label": "Verdict" },
    h(
      "div",
      {},
      h("h2", {}, h("strong", {}, icon(sign), word), " ", h("span", {}, headline)),
      lines(reasons, { class: "reasons" }),
      lines(present([against, notes]), { class: "note" }),
    ),
    h(
      "dl",
      {},
      tiles.map(([name, text]) => h("div", {}, h("dt", {}, name), h("dd", {}, text))),
    ),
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
    { class: "ruler" },
    [ticks[0], ticks.at(-1)].map((tick) => h("span", {}, percent(tick))),
  );
  const columns = [
    ["system", (_, index) => systemLabel(index)],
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
  const key = [
    "Bars are 95% intervals of the pass rate.",
    rated.some((system) => system.change) &&
      " A ring marks the baseline; it and the change are over paired cases.",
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
    rated.length > 0 && h("p", { class: "note" }, key),
  );
}

function tablesCard() {
  const tables = data.tables.map(({ title, header, rows, right, more, isOpen }) =>
    disclosure(
      title,
      isOpen,
      table(header, rows, right),
      more > 0 && h("p", { class: "note" }, `… and ${count(more)} more, which are left out.`),
    ),
  );
  return card("more", "In detail", null, tables);
}

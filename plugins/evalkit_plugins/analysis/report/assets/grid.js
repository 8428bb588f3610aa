// The grid of cases by systems: its filters, its pages and its keys.

const PAGE_ROWS = 25;

class Grid {
  filter = { words: [], kind: null, system: null, values: new Map(), spots: null };
  shown = cases;
  /** The one cell that Tab stops at. Column -1 holds the case's name. */
  cursor = { row: 0, column: -1 };

  constructor(onopen) {
    this.onopen = onopen;
    this.search = h("input", {
      type: "search",
      placeholder: "Search cases, outputs and reasons  ( / )",
      "aria-label": "Search",
      oninput: async () => {
        await unpacked;
        this.refine({ words: this.search.value.toLowerCase().match(/\S+/g) ?? [] });
      },
    });
    this.body = h("tbody", { onkeydown: (event) => this.#onKey(event) });
    this.status = h("p", { class: "note", role: "status" });
    this.spot = h(
      "button",
      { class: "spot-filter", hidden: true, onclick: () => this.refine({ spots: null }) },
      "Chosen on the map",
      icon("failed"),
    );
    this.back = iconButton("previous", "Previous page", () => this.#turn(-1));
    this.forward = iconButton("next", "Next page", () => this.#turn(1));
    const columns = data.systems.map((_, index) => h("th", { scope: "col" }, systemLabel(index)));
    const head = h("thead", {}, h("tr", {}, h("th", { scope: "col" }, "case"), columns));
    const grid = h(
      "table",
      { role: "grid", "aria-label": "Cases by system", "--columns": columns.length },
      head,
      this.body,
    );
    this.element = card(
      "cases",
      "Cases",
      this.#kindSwitcher(),
      h("div", { class: "filters" }, this.search, this.#dropdowns(), this.spot),
      data.leftOut.length > 0 &&
        h("p", { id: "left-out" }, "Regressions and failures come first. ", data.leftOut.join(" ")),
      h("div", { class: "scroll" }, grid),
      h("footer", {}, this.status, this.back, this.forward),
    );
    this.refine({});
  }

  #kindSwitcher() {
    const found = Object.keys(KINDS).filter((kind) =>
      cases.some((row) => this.#isOfKind(row, kind)),
    );
    this.tallies = new Map([null, ...found].map((kind) => [kind, h("span", { class: "tally" })]));
    const choices = [...this.tallies].map(([kind, tally]) => [
      kind,
      [KINDS[kind] ?? "All", " ", tally],
    ]);
    return switcher("Show", choices, (kind) => this.refine({ kind }));
  }

  #dropdowns() {
    const systems = [[null, "Any system"], ...data.systems.map(({ name }, index) => [index, name])];
    const facets = data.facets.map(({ key, values }, n) =>
      dropdown(key, [[null, `Any ${key}`], ...values.entries()], (value) =>
        this.refine({ values: this.filter.values.set(n, value) }),
      ),
    );
    return [
      systems.length > 2 && dropdown("System", systems, (system) => this.refine({ system })),
      facets,
    ];
  }

  #isOfKind(row, kind) {
    const cells = this.filter.system === null ? row.cells : [row.cells[this.filter.system]];
    return cells.some((cell) => (kind ? cell.marks.includes(kind) : cell.results || cell.marks));
  }

  refine(change) {
    const { words, kind, values, spots } = Object.assign(this.filter, change);
    const wanted = [...values].filter(([, value]) => value !== null);
    const matching = cases.filter(
      (row) =>
        (spots?.has(row.spot) ?? true) &&
        wanted.every(([facet, value]) => row.values[facet].includes(value)) &&
        words.every((word) => (row.text ??= searchText(row)).includes(word)),
    );
    for (const [each, tally] of this.tallies) {
      const rows = matching.filter((row) => this.#isOfKind(row, each));
      fill(tally, count(rows.length));
      if (each === kind) this.shown = rows;
    }
    this.spot.hidden = !spots;
    this.cursor.row = 0;
    this.#draw();
  }

  /** Lists the cases at some of the map's spots. */
  reveal(spots) {
    this.refine({ spots });
    this.element.scrollIntoView();
    this.moveTo(0, -1);
  }

  /** Puts the cursor on a cell, turning the page if need be. */
  moveTo(row, column, { focus = true } = {}) {
    const last = { row: this.shown.length - 1, column: data.systems.length - 1 };
    this.cursor = {
      row: clamp(row, 0, Math.max(last.row, 0)),
      column: clamp(column, -1, last.column),
    };
    this.#draw();
    if (focus) this.body.querySelector("[tabindex='0']")?.focus();
  }

  columnFor(row) {
    return (
      this.filter.system ?? tellingColumn(row, present([this.filter.kind, Object.keys(KINDS)]))
    );
  }

  #turn(pages) {
    this.moveTo(this.cursor.row + pages * PAGE_ROWS, this.cursor.column, { focus: false });
  }

  #draw() {
    const { length } = this.shown;
    const start = this.cursor.row - (this.cursor.row % PAGE_ROWS);
    const rows = this.shown.slice(start, start + PAGE_ROWS);
    const end = start + rows.length;
    fill(
      this.body,
      rows.map((row, n) => this.#line(row, start + n)),
    );
    fill(
      this.status,
      length
        ? `${count(start + 1)}–${count(end)} of ${counted(length, "case")}`
        : "No case matches.",
    );
    this.back.disabled = start === 0;
    this.forward.disabled = end === length;
    this.back.hidden = this.forward.hidden = length <= PAGE_ROWS;
  }

  #line(row, index) {
    const button = (column, attributes, ...face) => {
      const isCursor = index === this.cursor.row && column === this.cursor.column;
      const onclick = () => {
        this.cursor = { row: index, column };
        this.onopen(index, column < 0 ? this.columnFor(row) : column);
      };
      return h("button", { tabindex: isCursor ? 0 : -1, onclick, ...attributes }, face);
    };
    const values = h("small", {}, facetValues(row).slice(0, 3).join(" · "));
    const cells = row.cells.map((cell, column) => {
      const title = cell.after ? `${cell.before || "-"} → ${cell.after}` : null;
      return h("td", {}, button(column, { class: `cell ${cell.state}`, title }, cellFace(cell)));
    });
    const name = button(
      -1,
      { class: "name", title: row.name },
      h("bdi", {}, row.name),
      " ",
      values,
    );
    return h("tr", {}, h("th", { scope: "row" }, name), cells);
  }

  #onKey(event) {
    const { row, column } = this.cursor;
    const target = {
      ArrowUp: [row - 1, column],
      ArrowDown: [row + 1, column],
      ArrowLeft: [row, column - 1],
      ArrowRight: [row, column + 1],
      PageUp: [row - PAGE_ROWS, column],
      PageDown: [row + PAGE_ROWS, column],
      Home: [0, column],
      End: [Infinity, column],
    }[event.key];
    if (!target || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.moveTo(...target);
  }
}

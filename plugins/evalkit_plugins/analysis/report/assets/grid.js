// The grid of cases by systems: its pages and its keys.

const PAGE_ROWS = 25;

class Grid {
  /** The one cell that Tab stops at. Its column counts those on show, and -1 is the case's name. */
  cursor = { row: 0, column: -1 };

  constructor(address) {
    this.address = address;
    this.controls = new FilterControls(address);
    this.head = h("thead");
    this.body = h("tbody", { onkeydown: (event) => this.#onKey(event) });
    this.table = h(
      "table",
      { role: "grid", "aria-label": "Cases by system" },
      this.head,
      this.body,
    );
    this.status = h("p", { class: "note", role: "status" });
    this.back = iconButton("previous", "Previous page", () => this.#turn(this.back, -1));
    this.forward = iconButton("next", "Next page", () => this.#turn(this.forward, 1));
    this.element = card(
      "cases",
      "Cases",
      this.controls.kinds,
      this.controls.element,
      data.leftOut.length > 0 &&
        h("p", { id: "left-out" }, "Regressions and failures come first. ", data.leftOut.join(" ")),
      h("div", { class: "scroll" }, this.table),
      h("footer", {}, this.status, this.back, this.forward),
    );
  }

  apply(filter) {
    if (filter.key === this.filter?.key) return;
    this.filter = filter;
    this.cursor = { row: 0, column: -1 };
    this.#select();
  }

  /** Searches again, once there is more text to search. */
  refresh() {
    if (this.filter.search.any) this.#select();
  }

  reveal() {
    this.element.scrollIntoView();
    this.moveTo(0, -1);
  }

  #select() {
    const { filter } = this;
    const found = cases.map((row) => filter.found(row));
    const casesOf = (kind) => cases.filter((row, n) => ofKind(row, found[n], kind).length);
    this.shown = casesOf(filter.kind);
    this.skipped = filter.search.any && this.#skippedBySearch();
    this.controls.show(filter, (kind) => casesOf(kind).length);
    const titles = filter.columns.map((column) => h("th", { scope: "col" }, systemLabel(column)));
    fill(this.head, h("tr", {}, h("th", { scope: "col" }, "case"), titles));
    this.table.style.setProperty("--columns", titles.length);
    this.table.classList.toggle("single", titles.length === 1);
    this.#draw();
  }

  #skippedBySearch() {
    if (!isUnpacked) return " The outputs are still loading.";
    const [{ filter }, shown] = [this, new Set(this.shown)];
    const isUnsure = (row) =>
      ofKind(row, filter.inScope(row), filter.kind).some((n) => filter.search.isIncomplete(row, n));
    const total = cases.filter((row) => !shown.has(row) && isUnsure(row)).length + data.unlisted;
    return (
      total > 0 && ` The search skipped text that was cut or left out of ${counted(total, "case")}.`
    );
  }

  /** Puts the cursor on a cell, turning the page if need be. */
  moveTo(row, column, { focus = true } = {}) {
    const last = { row: this.shown.length - 1, column: this.filter.columns.length - 1 };
    this.cursor = {
      row: clamp(row, 0, Math.max(last.row, 0)),
      column: clamp(column, -1, last.column),
    };
    this.#draw();
    if (focus) this.body.querySelector("[tabindex='0']")?.focus();
  }

  #turn(button, pages) {
    if (button.ariaDisabled === "true") return;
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
      this.skipped && [length > 0 && ".", h("b", {}, this.skipped)],
    );
    // A disabled button would lose the focus.
    this.back.ariaDisabled = start === 0;
    this.forward.ariaDisabled = end === length;
    this.back.hidden = this.forward.hidden = length <= PAGE_ROWS;
  }

  #line(row, index) {
    const { filter } = this;
    const button = (place, column, attributes, ...face) => {
      const isCursor = index === this.cursor.row && place === this.cursor.column;
      const onclick = () => {
        this.cursor = { row: index, column: place };
        this.address.openCase(row.id, column);
      };
      return h("button", { tabindex: isCursor ? 0 : -1, onclick, ...attributes }, face);
    };
    const found = filter.found(row);
    const cells = filter.columns.map((column, place) => {
      const cell = row.cells[column];
      const classes = `cell ${cell.state}${found.includes(column) ? "" : " unmatched"}`;
      return h(
        "td",
        {},
        button(place, column, { class: classes, title: changeText(cell) }, cellFace(cell)),
      );
    });
    const telling = filter.columnFor(row);
    const changes = ["added", "edited"].filter((kind) => hasKind(row, kind));
    const labels = [...changes, ...facetValues(row, filter.system).slice(0, 3)];
    const excerpt = filter.search.excerpt(row, telling);
    const name = button(
      -1,
      telling,
      { class: "name", title: row.name },
      h("bdi", {}, row.name),
      " ",
      h("small", {}, labels.join(" · ")),
      excerpt && h("span", { class: "excerpt", dir: "auto" }, excerpt),
    );
    return h("tr", {}, h("th", { scope: "row" }, filter.search.mark(name)), cells);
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

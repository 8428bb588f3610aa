// One case, opened over the page.

function inputSection({ input, vars, expected, metadata, edit, trials = {} }) {
  const all = Object.values(trials).flat();
  const fields = [...(input ? [["input", input]] : []), ...(vars ?? [])];
  const prompt = all.find((trial) => trial.prompt)?.prompt;
  if (!fields.length && prompt) fields.push(["prompt", prompt]);
  if (expected && !all.some((trial) => trial.checks?.some((check) => check.expected))) {
    fields.push(["expected", expected]);
  }
  const notes = (metadata ?? []).filter(([name]) => !name.startsWith("_"));
  return [
    fields.length > 0 && [h("h3", {}, "Input"), fieldList(fields)],
    edit && [h("h3", {}, "Edited since the baseline"), lines(edit)],
    notes.length > 0 && disclosure("Metadata", false, fieldList(notes)),
  ];
}

const PAST_STATES = { p: "passed", f: "failed", m: "mixed", e: "error", "-": "unjudged" };
const PAST_WORDS = { ...OUTCOMES, mixed: "Passed and failed" };

/** A cell in each of the suite's recent runs. */
function historySection({ history, since, marks }, column) {
  const first = data.trend.length - history.length;
  const runs = [...history].map((outcome, n) => {
    const [state, { outage, isOutlier }] = [
      PAST_STATES[outcome],
      data.trend[first + n].systems[column],
    ];
    return h(
      "li",
      { class: state },
      h(
        "span",
        { role: "img", "aria-label": PAST_WORDS[state], title: PAST_WORDS[state] },
        icon(state),
      ),
      h("small", {}, runName(first + n)),
      (outage || isOutlier) && h("small", {}, h("b", {}, outage ? "outage" : "unusual run")),
    );
  });
  const story = since ? `Failing since ${since}` : marks.includes("flaky") && "Flaky";
  return (
    /[^-]/.test(history) && [
      h("h3", {}, "History ", story && h("small", {}, story)),
      h("ol", { class: "history" }, runs),
    ]
  );
}

function systemChoice(cell, column) {
  const change = changeText(cell) ?? (cell.before && `was ${cell.before}`);
  const face = [cellFace(cell), change && h("small", {}, change)];
  return [column, [systemLabel(column), h("span", { class: `cell ${cell.state}` }, face)]];
}

class CaseDialog {
  /** The open case's id, or null. */
  id = null;
  #pressedOn = null;
  #isFreshlyOpened = false;

  constructor(address, grid) {
    Object.assign(this, { address, grid });
    this.heading = h("div");
    this.position = h("small");
    this.previous = iconButton("previous", "Previous case (k)", () => this.#step(-1));
    this.next = iconButton("next", "Next case (j)", () => this.#step(1));
    const close = iconButton("failed", "Close (Esc)", () => address.closeCase());
    this.body = h("div", { class: "body", tabindex: -1, autofocus: true });
    this.element = h(
      "dialog",
      {
        "aria-labelledby": "case-name",
        onkeydown: (event) => this.#onKey(event),
        // The browser may close it too, as on a phone's back gesture.
        onclose: () => this.id !== null && !this.element.open && address.closeCase(),
      },
      h("header", {}, this.heading, this.position, this.previous, this.next, close),
      this.body,
    );
    for (const type of ["mousedown", "mouseup", "click"]) {
      this.element.addEventListener(type, (event) => this.#onMouse(event), { capture: true });
    }
  }

  /** Shows a case at a system's column, whether or not the grid lists it. A null id closes it. */
  apply(id, column) {
    if (id === null) return this.#close();
    const isAnother = id !== this.id;
    this.id = id;
    this.row = casesById.get(id) ?? cases.find((row) => row.name === id);
    this.index = this.grid.shown.indexOf(this.row);
    this.column = column ?? (this.row && this.grid.filter.columnFor(this.row));
    if (!this.element.open) {
      this.element.showModal();
      this.#isFreshlyOpened = true;
    }
    this.#drawHeader();
    this.#drawBody();
    if (isAnother) this.body.scrollTop = 0;
  }

  /** Draws the case again, once its outputs are unpacked. */
  refresh() {
    if (this.id !== null) this.apply(this.id, this.column);
  }

  #drawHeader() {
    const { row, index } = this;
    const { length } = this.grid.shown;
    fill(
      this.heading,
      h("h2", { id: "case-name", dir: "auto" }, row?.name ?? "No such case"),
      row && h("small", {}, [row.id, ...facetValues(row, this.column).slice(0, 8)].join(" · ")),
    );
    fill(
      this.position,
      index >= 0 ? `${count(index + 1)} of ${count(length)}` : row && "Filtered out",
    );
    this.previous.ariaDisabled = index <= 0;
    this.next.ariaDisabled = index === length - 1;
  }

  #drawBody() {
    const { row, column, body } = this;
    const focused = document.activeElement;
    const wasChoosing = focused?.parentElement === this.systems;
    if (!row) {
      const unlisted =
        data.unlisted > 0 && " It may be among those that were left out to keep the page small.";
      fill(body, h("p", {}, "This report has no case ", h("code", {}, this.id), ".", unlisted));
    } else {
      const choose = (chosen) => this.address.update({ system: letter(chosen) });
      this.systems = switcher("System", row.cells.map(systemChoice), choose, column);
      fill(body, this.systems, historySection(row.cells[column], column), this.#texts());
      showFirstMarks(body);
    }
    // The header's buttons stay, and keep the focus. What was in the body is gone.
    if (wasChoosing && row) this.systems.children[column].focus();
    else if (!focused?.isConnected || !this.element.contains(focused)) body.focus();
  }

  #texts() {
    const { row, column } = this;
    const { search } = this.grid.filter;
    if (!isUnpacked) return note("Loading…");
    if (!row.detail) {
      return note(
        "This case's input and outputs were left out to keep the page small. `evalkit export` has them.",
      );
    }
    return [
      search.mark(h("section", {}, inputSection(row.detail))),
      h("section", { class: "outputs" }, outputsSection(row, column, search)),
    ];
  }

  #close() {
    if (this.id === null) return;
    this.id = null;
    this.element.close();
    const index = this.grid.shown.indexOf(this.row);
    // The browser gives the focus back to what opened the case, which may be a link in the verdict.
    const wasLink = document.activeElement?.matches("a");
    if (index >= 0 && !wasLink) this.grid.moveTo(index, this.grid.cursor.column);
  }

  #step(by) {
    const row = this.grid.shown[this.index + by];
    if (row) this.address.update({ case: row.id, system: letter(this.grid.filter.columnFor(row)) });
  }

  #onKey(event) {
    const { key, target, ctrlKey, metaKey } = event;
    const by = { j: 1, k: -1 }[key];
    if (by && !ctrlKey && !metaKey && !target.matches("select")) this.#step(by);
    if (key === "Escape") {
      event.preventDefault();
      this.address.closeCase();
    }
  }

  /** Only a press and a release that are both outside close the case. */
  #onMouse(event) {
    const { type, target, detail: clicks } = event;
    if (clicks === 1) this.#isFreshlyOpened = false;
    if (clicks > 1 && this.#isFreshlyOpened) {
      // The rest of the double-click that opened it.
      event.preventDefault();
      event.stopPropagation();
    } else if (type === "mousedown") {
      this.#pressedOn = target;
    } else if (type === "mouseup" && target === this.element && this.#pressedOn === target) {
      this.address.closeCase();
    }
  }
}

// One case, opened over the page.

function inputSection({ input, vars, expected, metadata, trials = {} }) {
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
    notes.length > 0 && disclosure("Metadata", false, fieldList(notes)),
  ];
}

class CaseDialog {
  element = h("dialog", {
    "aria-labelledby": "case-name",
    onkeydown: (event) => this.#onKey(event),
    onclick: ({ target }) => target === this.element && this.element.close(),
    onclose: () => this.#onClose(),
  });

  constructor(grid) {
    this.grid = grid;
  }

  /** Opens the grid's `index`th case as it is now filtered, at a system's column. */
  show(index, column) {
    const row = this.grid.shown[index];
    this.index = index;
    const outputs = h("section", { class: "outputs" });
    const choose = (chosen) => {
      fill(outputs, row.detail && outputsSection(row, chosen));
      history.replaceState(
        null,
        "",
        `#${new URLSearchParams({ case: row.id, system: letter(chosen) })}`,
      );
    };
    const choices = row.cells.map((cell, n) => {
      const change = cell.after
        ? `${cell.before || "-"} → ${cell.after}`
        : cell.before && `was ${cell.before}`;
      const face = h(
        "span",
        { class: `cell ${cell.state}` },
        cellFace(cell),
        change && h("small", {}, change),
      );
      return [n, [systemLabel(n), face]];
    });
    const absent =
      "This case's input and outputs were left out to keep the page small. `evalkit export` has them.";
    const body = h(
      "div",
      { class: "body", tabindex: -1 },
      switcher("System", choices, choose, column),
      row.detail ? inputSection(row.detail) : h("p", { class: "note" }, absent),
      outputs,
    );
    fill(this.element, this.#header(row), body);
    choose(column);
    if (!this.element.open) this.element.showModal();
    body.focus();
  }

  #header(row) {
    return h(
      "header",
      {},
      h(
        "div",
        {},
        h("h2", { id: "case-name" }, row.name),
        h("small", {}, [row.id, ...facetValues(row).slice(0, 8)].join(" · ")),
      ),
      h("small", {}, `${count(this.index + 1)} of ${count(this.grid.shown.length)}`),
      iconButton("previous", "Previous case (k)", () => this.#step(-1)),
      iconButton("next", "Next case (j)", () => this.#step(1)),
      iconButton("failed", "Close (Esc)", () => this.element.close()),
    );
  }

  #step(by) {
    const row = this.grid.shown[this.index + by];
    if (row) this.show(this.index + by, this.grid.columnFor(row));
  }

  #onKey({ key, target, ctrlKey, metaKey }) {
    const by = { j: 1, k: -1 }[key];
    if (by && !ctrlKey && !metaKey && !target.matches("select")) this.#step(by);
  }

  #onClose() {
    if (this.element.open) return; // the event comes late, perhaps after another case was opened
    history.replaceState(null, "", "#");
    this.grid.moveTo(this.index, this.grid.cursor.column);
  }
}

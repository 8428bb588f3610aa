// Which cells the address asks for, and the controls that change it.

const FACET = "meta.";

/** A case is listed if one and the same cell meets every condition. */
class Filter {
  constructor(parameters) {
    const kind = parameters.get("show");
    this.kind = Object.hasOwn(KINDS, kind) ? kind : null;
    this.system = columnOf(parameters.get("only"));
    this.columns = this.system === null ? [...data.systems.keys()] : [this.system];
    this.query = parameters.get("q") ?? "";
    this.search = new Search(this.query);
    this.spots = parameters.has("spots") && new Set(parameters.get("spots").split("."));
    const group = Number(parameters.get("group"));
    /** Its number among the verdict's groups, from 1. */
    this.group = data.verdict.groups[group - 1] ? group : null;
    /** For each facet, the index of the wanted value, or -1. */
    this.values = data.facets.map(({ key, values }) => values.indexOf(parameters.get(FACET + key)));
    this.key = String([
      this.kind,
      this.system,
      this.group,
      parameters.get("spots"),
      this.values,
      this.query,
    ]);
  }

  /** The columns of a case that meet all conditions but the search and the kind. */
  inScope(row) {
    if (this.spots && !this.spots.has(String(row.spot))) return [];
    return this.columns.filter(
      (column) =>
        (row.cells[column].results || row.cells[column].marks.length) &&
        (!this.group || row.cells[column].marks.includes(`group-${this.group}`)) &&
        this.values.every((value, n) => value < 0 || valuesAt(row, n, column).includes(value)),
    );
  }

  /** Those of them that the search finds. */
  found(row) {
    return this.inScope(row).filter((column) => this.search.matches(row, column));
  }

  /** The column that a case is opened at: the first that matches and has the most urgent mark. */
  columnFor(row) {
    const found = this.found(row);
    const columns = found.length ? found : this.columns;
    const kinds = present([this.kind, Object.keys(KINDS)]);
    return kinds.flatMap((kind) => ofKind(row, columns, kind))[0] ?? columns[0];
  }
}

const ofKind = (row, columns, kind) =>
  columns.filter((column) => !kind || row.cells[column].marks.includes(kind));

/** The controls only ask for changes. What they show always comes from the address. */
class FilterControls {
  constructor(address) {
    this.search = h("input", {
      type: "search",
      placeholder: "Search cases, outputs and reasons  ( / )",
      "aria-label": "Search",
      autocomplete: "off",
      dir: "auto",
      oninput: () => address.update({ q: this.search.value || null }),
    });
    this.tallies = new Map(
      [null, ...Object.keys(KINDS)].map((kind) => [kind, h("span", { class: "tally" })]),
    );
    const kinds = [...this.tallies].map(([kind, tally]) => [
      kind,
      [KINDS[kind] ?? "All", " ", tally],
    ]);
    this.kinds = switcher("Show", kinds, (show) => address.update({ show }));

    const menu = (label, name, options) =>
      dropdown(label, [[null, `Any ${label}`], ...options], (v) => address.update({ [name]: v }));
    this.system = menu(
      "system",
      "only",
      data.systems.map(({ short }, n) => [letter(n), `${letter(n)}: ${short}`]),
    );
    this.system.hidden = data.systems.length === 1;
    this.facets = data.facets.map(({ key, values }) =>
      menu(
        key,
        FACET + key,
        values.map((value) => [value, value]),
      ),
    );
    const chip = (name, label) =>
      h(
        "button",
        { class: "chip", onclick: () => address.update({ [name]: null }) },
        label,
        icon("failed"),
      );
    this.groupLabel = h("span");
    this.group = chip("group", this.groupLabel);
    this.spots = chip("spots", "Chosen on the map");
    this.element = h(
      "div",
      { class: "filters" },
      this.search,
      this.system,
      this.facets,
      this.spots,
      this.group,
    );
  }

  /** `countOf` gives the number of cases of a kind. */
  show(filter, countOf) {
    if (this.search.value !== filter.query) this.search.value = filter.query;
    [...this.tallies].forEach(([kind, tally], n) => {
      fill(tally, count(countOf(kind)));
      const button = this.kinds.children[n];
      button.ariaPressed = kind === filter.kind;
      button.hidden = kind !== null && kind !== filter.kind && !kindsFound.includes(kind);
    });
    this.system.selectedIndex = (filter.system ?? -1) + 1;
    this.facets.forEach((menu, n) => (menu.selectedIndex = filter.values[n] + 1));
    this.spots.hidden = !filter.spots;
    this.group.hidden = !filter.group;
    fill(this.groupLabel, data.verdict.groups[filter.group - 1]?.shared);
  }
}

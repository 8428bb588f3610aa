// What the page shows is kept in its address, so that Back, Forward, reload and links all work.
//
// Filters: `show` (a kind), `only` (a system's letter), `q`, `spots`, `group`, `meta.KEY`.
// The open case: `case`, and `system` (a letter).

class Address {
  #isGoingBack = false;

  /** `onchange` is given the parameters whenever they change. */
  constructor(onchange) {
    this.onchange = onchange;
    addEventListener("popstate", () => this.load());
  }

  load() {
    this.#isGoingBack = false;
    this.parameters = new URLSearchParams(location.hash.slice(1));
    this.onchange(this.parameters);
  }

  /** Changes some parameters, without a step in the browser's history. Null removes one. */
  update(changes) {
    history.replaceState(history.state, "", this.#apply(changes));
  }

  /** Replaces all the parameters, as a step that Back undoes. */
  visit(parameters) {
    this.parameters = new URLSearchParams();
    history.pushState(null, "", this.#apply(parameters));
  }

  openCase(id, column) {
    const hash = this.#apply({ case: id, system: letter(column) });
    history.pushState({ isOverPage: true }, "", hash);
  }

  /** A case that a link led to has no page behind it to go back to. */
  closeCase() {
    if (!history.state?.isOverPage) return this.update({ case: null, system: null });
    if (!this.#isGoingBack) history.back();
    this.#isGoingBack = true;
  }

  #apply(changes) {
    for (const [name, value] of Object.entries(changes)) {
      if (value === null) this.parameters.delete(name);
      else this.parameters.set(name, value);
    }
    this.onchange(this.parameters);
    return `#${this.parameters}`;
  }
}

/** The system that has a letter, or null. */
function columnOf(name) {
  const column = data.systems.findIndex((_, n) => letter(n) === name);
  return column < 0 ? null : column;
}

/** A link within the page. `follow` handles a plain click, and the browser any other. */
function link(parameters, follow, attributes, ...children) {
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    follow(parameters);
  }
  const href = `#${new URLSearchParams(parameters)}`;
  return h("a", { href, onclick, ...attributes }, children);
}

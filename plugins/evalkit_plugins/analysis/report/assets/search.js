// What a search looks in, and how its hits are marked.

const CUT = / … \[[\d,]+ characters left out\] … /;

const joined = (...texts) => present(texts).join("\n");
const valuesOf = (fields) => fields?.map(([, value]) => value);

const trialText = ({ output, reason, prompt, fields, checks }) =>
  joined(
    output,
    reason,
    checks?.map((check) => [check.name, check.expected, check.reason]),
    valuesOf(fields),
    prompt,
  );

/** The text that a case's cells share, and each one's own. */
function textsOf(row) {
  const { input, expected, vars, metadata, trials = {} } = row.detail ?? {};
  return {
    shared: joined(input, expected, valuesOf(vars), valuesOf(metadata)),
    own: row.cells.map((_, n) => joined(trials[n]?.map(trialText), facetValues(row, n))),
  };
}

const patternOf = (word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/** Finds all of some words, in any order and letter case. */
class Search {
  constructor(query) {
    const words = query.match(/\S+/g) ?? [];
    this.patterns = words.map((word) => new RegExp(patternOf(word), "iu"));
    const longestFirst = words.toSorted((a, b) => b.length - a.length);
    this.any = words.length ? new RegExp(`(${longestFirst.map(patternOf).join("|")})`, "iu") : null;
  }

  matches(row, column) {
    if (!this.any) return true;
    const { shared, own } = (row.texts ??= textsOf(row));
    const texts = [row.name, row.id, shared, own[column]];
    return this.patterns.every((pattern) => texts.some((text) => pattern.test(text)));
  }

  /** Whether the page lacks some of a cell's text, so that a hit could be missed. */
  isIncomplete(row, column) {
    const trials = row.detail?.trials?.[column] ?? [];
    const { shared, own } = (row.texts ??= textsOf(row));
    const lacksSome =
      trials.length < row.cells[column].results || trials.some((trial) => trial.more_checks);
    return lacksSome || CUT.test(shared) || CUT.test(own[column]);
  }

  /** The words around a hit that the case's name does not show. */
  excerpt(row, column) {
    const pattern = this.patterns.find((each) => !each.test(row.name));
    if (!pattern) return null;
    const text = [row.texts.own[column], row.texts.shared, row.id].find((t) => pattern.test(t));
    const at = text.search(pattern);
    const start = Math.max(at - 24, text.lastIndexOf("\n", at) + 1);
    const [line] = text.slice(start, at + 120).split("\n");
    return (start === at - 24 ? "…" : "") + line;
  }

  /** Marks the hits within an element, and returns it. */
  mark(element) {
    if (!this.any) return element;
    const [walker, nodes] = [document.createTreeWalker(element, NodeFilter.SHOW_TEXT), []];
    while (walker.nextNode()) nodes.push(walker.currentNode);
    for (const node of nodes) {
      const parts = node.data.split(this.any);
      node.replaceWith(fill(document.createDocumentFragment(), parts.map(markIfOdd)));
    }
    return element;
  }
}

const markIfOdd = (part, n) => (n % 2 ? h("mark", {}, part) : part);

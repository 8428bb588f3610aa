// The verdict, and the way from it to the cases behind it.

const MOST_NAMED_CASES = 3;
const MOST_OPEN_GROUPS = 3;
const MOST_OPEN_NOTES = 3;
const TONES = { pass: "passed", fail: "failed", "cannot-judge": "mixed" };
const KIND_LINKS = {
  broke: "broke",
  missing: "no longer graded",
  errored: "errored",
  noisy: "got worse, each within noise",
  failed: "failed",
  already: "already failing",
  fixed: "fixed",
  edited: "edited",
  added: "added",
};

function kindLinks(onlist) {
  const links = Object.entries(KIND_LINKS).map(([kind, words]) => {
    const total = data.verdict.counts[kind];
    const face = [h("b", {}, counted(total ?? 0, "case")), " ", words];
    return total > 0 && link({ show: kind }, onlist, { class: `chip ${kind}` }, face);
  });
  return links.some(Boolean) && h("nav", { "aria-label": "Cases behind the verdict" }, links);
}

const caseLink = (id, column, onopen, face) =>
  link({ case: id, system: letter(column) }, () => onopen(id, column), {}, face);

/** A sentence in which each quoted or bracketed text keeps its own direction. */
const isolated = (sentence) =>
  sentence
    .split(/(?<= ['(])(.+?)(?='(?:, | \(|$)|\)$)/)
    .map((part, n) => (n % 2 ? h("bdi", {}, part) : part));

/** What the failures share, largest group first. */
function causes(onlist, onopen) {
  const items = data.verdict.groups.map(({ what, shared, example, caseId, column }, n) =>
    h(
      "li",
      {},
      h("p", {}, link({ group: n + 1 }, onlist, {}, h("b", {}, what)), ": ", isolated(shared)),
      note(caseLink(caseId, column, onopen, isolated(example))),
    ),
  );
  const rest = items.splice(MOST_OPEN_GROUPS);
  const list = (members) => h("ul", { class: "causes" }, members);
  return [
    items.length > 0 && list(items),
    rest.length > 0 && disclosure(counted(rest.length, "smaller group"), false, list(rest)),
  ];
}

function brokenCases(onopen) {
  const broken = cases.filter((row) => hasKind(row, "broke")).slice(0, MOST_NAMED_CASES);
  const links = broken.map((row, n) => {
    const column = row.cells.findIndex((cell) => cell.marks.includes("broke"));
    const name = h("bdi", {}, shorten(row.name, 50));
    return [n > 0 && ", ", caseLink(row.id, column, onopen, name)];
  });
  const more = data.verdict.counts.broke - broken.length;
  return links.length > 0 && h("p", {}, "Broke: ", links, more > 0 && ` and ${count(more)} more`);
}

/** `onlist` is given the parameters of a filter, and `onopen` a case's id and a column. */
function verdictCard(onlist, onopen) {
  const { kind, isUnchecked, word, headline, totals, against, reasons, warnings, notes, tiles } =
    data.verdict;
  const tone = isUnchecked ? "unjudged" : TONES[kind];
  const badge = h("strong", {}, icon(tone === "mixed" ? "error" : tone), word);
  const noted = lines(notes, { class: "note" });
  return h(
    "section",
    { id: "verdict", class: `card ${tone}`, "aria-label": "Verdict" },
    h(
      "div",
      {},
      h("h2", {}, badge, " ", h("span", {}, headline)),
      totals && h("p", {}, totals, against && h("small", {}, ` · ${against}`)),
      causes(onlist, onopen),
      lines(reasons, { class: "reasons" }),
      !data.verdict.groups.length && brokenCases(onopen),
      kindLinks(onlist),
      lines(warnings, { class: "note" }),
      notes.length > MOST_OPEN_NOTES
        ? disclosure(counted(notes.length, "note"), false, noted)
        : noted,
    ),
    h(
      "dl",
      {},
      tiles.map(([name, text]) => h("div", {}, h("dt", {}, name), h("dd", {}, text))),
    ),
  );
}

// The cases as the page holds them, and how a cell reads.

const KINDS = {
  broke: "Broke",
  noisy: "Noisy",
  missing: "Ungraded",
  failed: "Failed",
  errored: "Errored",
  already: "Already failing",
  fixed: "Fixed",
  flaky: "Flaky",
  known: "Known",
  edited: "Edited",
  added: "Added",
};
const CHANGES = ["broke", "fixed", "noisy", "missing", "known"];

function readCell([
  passed = 0,
  failed = 0,
  errors = 0,
  unjudged = 0,
  before,
  history = "",
  markList = "",
  after,
  score,
  since,
]) {
  const graded = passed && failed ? "mixed" : passed ? "passed" : failed ? "failed" : null;
  const state = graded ?? (errors && !unjudged ? "error" : "unjudged");
  const results = passed + failed + errors + unjudged;
  const marks = markList ? markList.split(" ") : [];
  return { passed, failed, errors, results, state, before, history, marks, after, score, since };
}

const cases = data.rows.map(([id, name, cells, values, spot]) => ({
  id,
  name,
  values,
  spot,
  cells: cells.map(readCell),
}));

const casesById = new Map(cases.map((row) => [row.id, row]));

const hasKind = (row, kind) => row.cells.some((cell) => cell.marks.includes(kind));
const kindsFound = Object.keys(KINDS).filter((kind) => cases.some((row) => hasKind(row, kind)));

const pause = () => new Promise((resume) => setTimeout(resume));
let isUnpacked = false;

/** Gives the cases their inputs and outputs, a little at a time so that the page stays usable. */
async function unpackDetails() {
  const binary = atob(data.details);
  const bytes = new Uint8Array(binary.length);
  for (let n = 0; n < bytes.length; n++) bytes[n] = binary.charCodeAt(n);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate-raw"));
  const lines = (await new Response(stream).text()).split("\n").slice(0, -1);
  for (const [n, line] of lines.entries()) {
    const detail = JSON.parse(line);
    casesById.get(detail.id).detail = detail;
    if (n % 1000 === 999) await pause();
  }
  for (const row of cases) row.texts = null; // an early search may have gathered too little
  isUnpacked = true;
}

/** A number or a truth value says nothing without its key. */
const facetLabel = (key, value) => (/^(-?\d+|true|false)$/.test(value) ? `${key} ${value}` : value);

/** The indexes of a facet's values in one cell. With no column, those that all cells share. */
const valuesAt = (row, facet, column) =>
  row.values[facet]
    .filter(([, ...columns]) => !columns.length || columns.includes(column))
    .map(([value]) => value);

const facetValues = (row, column) =>
  data.facets.flatMap(({ key, values }, n) =>
    valuesAt(row, n, column).map((value) => facetLabel(key, values[value])),
  );

function cellText({ passed, failed, results, state, score }) {
  if (passed + failed > 1) return `${passed}/${passed + failed}`;
  if (state === "unjudged") return score || (results ? "no verdict" : "not run");
  return { passed: "pass", failed: "fail", error: "error" }[state];
}

const tag = (kind, words, sign = kind) =>
  h("span", { class: `tag ${kind}` }, sign in ICONS && icon(sign), h("span", {}, words));

/** What most needs saying about a cell, besides its grade. */
function cellTag({ marks, since }) {
  const change = CHANGES.find((mark) => marks.includes(mark));
  if (marks.includes("doubted"))
    return tag("flaky", "flaky", change === "fixed" ? "fixed" : "broke");
  if (marks.includes("confirmed")) return tag("broke", "confirmed");
  if (since && (!change || change === "noisy")) return tag("since", `failing since ${since}`);
  if (change) return tag(change, KINDS[change].toLowerCase());
  return marks.includes("flaky") && tag("flaky", "flaky");
}

/** A cell in signs and words, which its colour only repeats. */
function cellFace(cell) {
  const errors = cell.errors > 0 && cell.state !== "error" && counted(cell.errors, "error");
  return [
    h("span", { class: "grade" }, !cell.score && icon(cell.state), cellText(cell)),
    present([cellTag(cell), errors && tag("error", errors)]).map((each) => [" ", each]),
  ];
}

const changeText = ({ before, after }) => (after ? `${before || "-"} → ${after}` : null);

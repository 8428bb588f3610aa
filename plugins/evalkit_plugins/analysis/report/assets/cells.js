// The cases as the page holds them, and how a cell reads.

const KINDS = {
  broke: "Broke",
  noisy: "Noisy",
  missing: "Ungraded",
  failed: "Failed",
  errored: "Errored",
  fixed: "Fixed",
  flaky: "Flaky",
  known: "Known",
};
const CHANGES = ["broke", "fixed", "noisy", "missing", "known"];

function readCell([
  passed = 0,
  failed = 0,
  errors = 0,
  unjudged = 0,
  before,
  marks = "",
  after,
  score,
]) {
  const graded = passed && failed ? "mixed" : passed ? "passed" : failed ? "failed" : null;
  const state = graded ?? (errors && !unjudged ? "error" : "unjudged");
  const results = passed + failed + errors + unjudged;
  return { passed, failed, errors, results, state, before, marks, after, score };
}

const cases = data.rows.map(([id, name, cells, values, spot]) => ({
  id,
  name,
  values,
  spot,
  cells: cells.map(readCell),
}));

/** Gives the cases their inputs and outputs, a little at a time so that the page stays usable. */
async function unpackDetails() {
  const pause = () => new Promise((resume) => setTimeout(resume));
  await new Promise(requestAnimationFrame).then(pause); // the page is painted first
  const binary = atob(data.details);
  const bytes = new Uint8Array(binary.length);
  for (let n = 0; n < bytes.length; n++) bytes[n] = binary.charCodeAt(n);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate-raw"));
  const lines = (await new Response(stream).text()).split("\n").slice(0, -1);
  const byId = new Map(cases.map((row) => [row.id, row]));
  for (const [n, line] of lines.entries()) {
    const detail = JSON.parse(line);
    byId.get(detail.id).detail = detail;
    if (n % 1000 === 999) await pause();
  }
}

const unpacked = unpackDetails();

/** A number or a truth value says nothing without its key. */
const facetLabel = (key, value) => (/^(-?\d+|true|false)$/.test(value) ? `${key} ${value}` : value);

const facetValues = (row) =>
  data.facets.flatMap(({ key, values }, n) => row.values[n].map((v) => facetLabel(key, values[v])));

const textsIn = (value) =>
  typeof value === "string"
    ? value
    : Object.values(value ?? {})
        .map(textsIn)
        .join("\n");

function searchText(row) {
  const { input, expected, vars, metadata, trials = {} } = row.detail ?? {};
  const said = Object.values(trials)
    .flat()
    .map((t) => [t.output, t.reason, t.fields, t.checks?.map((c) => c.reason)]);
  return textsIn([
    row.id,
    row.name,
    facetValues(row),
    input,
    expected,
    vars,
    metadata,
    said,
  ]).toLowerCase();
}

function cellText({ passed, failed, results, state, score }) {
  if (passed + failed > 1) return `${passed}/${passed + failed}`;
  if (state === "unjudged") return score || (results ? "no verdict" : "not run");
  return { passed: "pass", failed: "fail", error: "error" }[state];
}

/** A cell in signs and words, which its colour only repeats. */
function cellFace(cell) {
  const change = CHANGES.find((mark) => cell.marks.includes(mark));
  const tag = (kind, words) =>
    h("span", { class: `tag ${kind}` }, kind in ICONS && icon(kind), h("span", {}, words));
  return [
    h("span", { class: "grade" }, !cell.score && icon(cell.state), cellText(cell)),
    change && [" ", tag(change, KINDS[change].toLowerCase())],
    !change &&
      cell.marks.includes("flaky") && [
        " ",
        tag("flaky", cell.state === "mixed" ? "flaky" : "was flaky"),
      ],
    cell.errors > 0 && cell.state !== "error" && [" ", tag("error", counted(cell.errors, "error"))],
  ];
}

/** The column that a case is opened at: the first that has its most urgent mark. */
const tellingColumn = (row, kinds) =>
  kinds
    .map((kind) => row.cells.findIndex((cell) => cell.marks.includes(kind)))
    .find((n) => n >= 0) ?? 0;

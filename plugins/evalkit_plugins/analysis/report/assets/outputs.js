// Two of a case's outputs side by side, each with its assertions.

const OUTCOMES = { passed: "Passed", failed: "Failed", error: "Error", unjudged: "No verdict" };

/** JSON on one line is indented. Only white space is added, so that it is still what was said. */
function indented(text) {
  if (!/^[[{].{60,}$/.test(text)) return text;
  try {
    const value = JSON.parse(text);
    return JSON.stringify(value) === text ? JSON.stringify(value, null, 2) : text;
  } catch {
    return text;
  }
}

const block = (...content) => h("pre", {}, content);

const fieldList = (fields) =>
  h(
    "dl",
    { class: "fields" },
    fields.map(([name, text]) => [h("dt", {}, name), h("dd", {}, block(indented(text ?? "null")))]),
  );

/** Scrolls each long text to its first search hit, else to its first difference. */
function showFirstMarks(element) {
  for (const text of element.querySelectorAll("pre")) {
    const mark = text.querySelector("mark") ?? text.querySelector(".differs");
    if (mark) text.scrollTop = mark.offsetTop - text.clientHeight / 2;
  }
}

function checkItem({ name, passed, score, expected, reason }) {
  const outcome = passed === undefined ? "unjudged" : passed ? "passed" : "failed";
  return h(
    "li",
    { class: outcome },
    h("span", { role: "img", "aria-label": OUTCOMES[outcome] }, icon(outcome)),
    h(
      "div",
      {},
      h("b", {}, name),
      expected && [" ", h("code", { dir: "auto" }, expected)],
      score !== undefined && score !== Number(passed) && h("small", {}, ` · score ${plain(score)}`),
      reason && h("p", { dir: "auto" }, reason),
    ),
  );
}

function trialView(trial, output) {
  const { outcome, score, latency_ms, cost, tokens, cached, reason, prompt } = trial;
  const [checks, metrics, fields] = [trial.checks ?? [], trial.metrics ?? [], trial.fields ?? []];
  const figures = present([
    score !== undefined && `score ${plain(score)}`,
    latency_ms !== undefined && duration(latency_ms),
    cost !== undefined && dollars(cost),
    tokens !== undefined && counted(tokens, "token"),
    cached && "cached",
  ]);
  const isReasonNew =
    reason &&
    !checks.some((check) => check.reason === reason) &&
    !(outcome === "passed" && checks.length);
  const measured = metrics.map(([name, value]) => [name, value === null ? "-" : plain(value)]);
  return [
    h(
      "p",
      { class: `outcome ${outcome}` },
      h("b", {}, icon(outcome), OUTCOMES[outcome]),
      h("small", {}, figures.join(" · ")),
    ),
    output
      ? h("pre", { class: "output" }, output)
      : note(output === "" ? "The output is empty." : "No output was recorded."),
    isReasonNew && h("p", { class: "reason", dir: "auto" }, reason),
    h("ul", { class: "checks" }, checks.map(checkItem)),
    trial.more_checks && note(`${counted(trial.more_checks, "more assertion")} left out.`),
    prompt && disclosure("Prompt", false, block(indented(prompt))),
    measured.length + fields.length > 0 &&
      disclosure("Metrics and fields", false, fieldList([...measured, ...fields])),
  ];
}

const NOT_KEPT =
  "The old output is not kept, because a baseline file holds only grades. " +
  "Name a run as the baseline to see it here.";

/** Whose trials a pane can show: each system, now and in the baseline. A baseline file has none. */
function sourcesOf(row, column) {
  const { trials = {}, base_trials = {} } = row.detail;
  const side = (byColumn, isBase) =>
    Object.entries(byColumn).map(([column, trials]) => {
      const { short, baseName } = data.systems[column];
      const label = isBase ? `Baseline: ${baseName || short}` : short;
      return { label, column: Number(column), isBase, trials };
    });
  const isInFile = data.hasBaselineFile && row.cells[column].before;
  return [...side(trials, false), ...side(isInFile ? { [column]: [] } : base_trials, true)];
}

/** A cell's most telling trial, after what best contrasts with it: its baseline, if there is one. */
function openingViews(sources, column, cell, search) {
  const view = (source, ...wishes) => ({
    source,
    trial: present(wishes.map((wish) => source.trials.find(wish)))[0] ?? source.trials[0],
  });
  const own = sources.find((source) => source.column === column);
  if (!own) return [];
  const wanted = cell.marks.includes("fixed") ? "passed" : cell.failed ? "failed" : "error";
  const isHit = (trial) => search.any?.test(trialText(trial));
  const isWanted = (trial) => trial.outcome === wanted;
  const shown = view(own, (trial) => isHit(trial) && isWanted(trial), isHit, isWanted);
  if (own.isBase) return [shown];
  const differs = (trial) => trial.outcome !== shown.trial.outcome && trial.outcome !== "error";
  const others = sources.filter((source) => source !== own);
  const partner =
    others.find((source) => source.column === column && (source.trials.length || cell.after)) ??
    [own, ...others].find((source) => source.trials.some(differs)) ??
    others.find((source) => source.trials.length);
  return present([partner && view(partner, differs), shown]);
}

/** Two views' texts with their differences marked, and perhaps a remark on them. */
function compared([left, right], texts) {
  if (texts[0] === texts[1]) {
    const isSame = left.trial.digest === right.trial.digest;
    return [
      texts,
      isSame ? "The texts are the same." : "The texts differ only in the part that was left out.",
    ];
  }
  // Only what the same system used to say is struck out.
  const isEdit =
    left.source.isBase && !right.source.isBase && left.source.column === right.source.column;
  const marks = differences(...texts, isEdit ? ["del", "ins"] : ["span", "span"]);
  return marks ? [marks, null] : [texts, "The texts differ too much to mark."];
}

function outputsSection(row, column, search) {
  const sources = sourcesOf(row, column);
  const views = openingViews(sources, column, row.cells[column], search);
  if (!views.length) return note("This system has no result for this case.");
  const bodies = views.map(() => h("div"));
  const remark = h("span", { class: "note" });
  const toggle = h("input", { type: "checkbox", checked: true, onchange: draw });
  const toggleLabel = h("label", {}, toggle, " Mark differences");

  function draw() {
    const texts = views.map(({ trial }) => trial?.output && indented(trial.output));
    const canCompare = texts.length === 2 && texts.every(Boolean);
    const [outputs, words] = canCompare && toggle.checked ? compared(views, texts) : [texts];
    toggleLabel.hidden = !canCompare;
    fill(remark, words);
    views.forEach(({ trial }, n) => {
      if (trial) search.mark(fill(bodies[n], trialView(trial, outputs[n])));
      else fill(bodies[n], note(NOT_KEPT));
      showFirstMarks(bodies[n]);
    });
  }

  function pane(view, n) {
    const picker = h("div", { class: "trials" });
    function drawPicker() {
      const { trials, isBase, column } = view.source;
      const choices = trials.map((trial, n) => [
        trial,
        h(
          "span",
          { role: "img", "aria-label": `Trial ${n + 1}: ${OUTCOMES[trial.outcome]}` },
          icon(trial.outcome),
        ),
      ]);
      const { results } = row.cells[column];
      const onchoose = (trial) => {
        view.trial = trial;
        draw();
      };
      fill(
        picker,
        trials.length > 1 && switcher("Trial", choices, onchoose, view.trial),
        !isBase &&
          results > trials.length &&
          h("small", {}, `${trials.length} of ${count(results)} trials`),
      );
    }
    function choose(source) {
      Object.assign(view, { source, trial: source.trials[0] });
      drawPicker();
      draw();
    }
    drawPicker();
    const options = sources.map((source) => [source, source.label]);
    const chooser = dropdown(`Output ${n + 1}`, options, choose, view.source);
    return h("article", { class: "pane" }, h("header", {}, chooser, picker), bodies[n]);
  }

  draw();
  return [
    h("header", {}, h("h3", {}, "Outputs"), remark, toggleLabel),
    h("div", { class: "panes" }, views.map(pane)),
  ];
}

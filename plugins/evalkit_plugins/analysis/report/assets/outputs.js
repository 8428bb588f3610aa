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
      expected && [" ", h("code", {}, expected)],
      score !== undefined && score !== Number(passed) && h("small", {}, ` · score ${plain(score)}`),
      reason && h("p", {}, reason),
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
      : h(
          "p",
          { class: "note" },
          output === "" ? "The output is empty." : "No output was recorded.",
        ),
    isReasonNew && h("p", { class: "reason" }, reason),
    h("ul", { class: "checks" }, checks.map(checkItem)),
    trial.more_checks &&
      h("p", { class: "note" }, `${counted(trial.more_checks, "more assertion")} left out.`),
    prompt && disclosure("Prompt", false, block(indented(prompt))),
    measured.length + fields.length > 0 &&
      disclosure("Metrics and fields", false, fieldList([...measured, ...fields])),
  ];
}

/** Whose trials a pane can show: each system, now and in the baseline. */
function sourcesOf({ trials = {}, base_trials = {} }) {
  const side = (byColumn, isBase) =>
    Object.entries(byColumn).map(([column, trials]) => ({
      label: isBase ? `Baseline: ${data.systems[column].baseName}` : data.systems[column].name,
      column: Number(column),
      isBase,
      trials,
    }));
  return [...side(trials, false), ...side(base_trials, true)];
}

/** A cell's most telling trial, after what best contrasts with it: its baseline, if there is one. */
function openingViews(sources, column, cell) {
  const view = (source, isWanted) => ({
    source,
    trial: source.trials.find(isWanted) ?? source.trials[0],
  });
  const own = sources.find((source) => source.column === column);
  if (!own) return [];
  const wanted = cell.marks.includes("fixed") ? "passed" : cell.failed ? "failed" : "error";
  const shown = view(own, (trial) => trial.outcome === wanted);
  const differs = (trial) => trial.outcome !== shown.trial.outcome && trial.outcome !== "error";
  const others = sources.filter((source) => source !== own);
  const partner =
    others.find((source) => source.column === column) ??
    [own, ...others].find((source) => source.trials.some(differs)) ??
    others[0];
  return present([partner && view(partner, differs), shown]);
}

function outputsSection(row, column) {
  const sources = sourcesOf(row.detail);
  const views = openingViews(sources, column, row.cells[column]);
  if (!views.length) return h("p", { class: "note" }, "This system has no result for this case.");
  const bodies = views.map(() => h("div"));
  const remark = h("span", { class: "note" });
  const toggle = h("input", { type: "checkbox", checked: true, onchange: draw });

  function draw() {
    const texts = views.map(({ trial }) => trial.output && indented(trial.output));
    const isCompared = toggle.checked && texts.length === 2 && texts.every(Boolean);
    const marks = isCompared ? differences(...texts) : null;
    fill(
      remark,
      isCompared &&
        (texts[0] === texts[1]
          ? "The texts are the same."
          : !marks && "The texts differ too much to mark."),
    );
    views.forEach(({ trial }, n) => fill(bodies[n], trialView(trial, (marks ?? texts)[n])));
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
  const tools = views.length > 1 && [remark, h("label", {}, toggle, " Mark differences")];
  return [
    h("header", {}, h("h3", {}, "Outputs"), tools),
    h("div", { class: "panes" }, views.map(pane)),
  ];
}

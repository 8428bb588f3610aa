// The suite's trend. A run with an outage is marked and left off the line, since the few results
// that it has say little.

const TREND_MEASURES = ["figure", "rate", "score", "cost", "p95"];

const runName = (step) => (step === data.trend.length - 1 ? "this run" : data.trend[step].name);

const seriesOf = (measure) =>
  data.systems.map((_, index) =>
    data.trend.flatMap(({ systems }, step) => {
      const { [measure]: figure, outage } = systems[index];
      return figure ? [{ ...figure, step, index, outage }] : [];
    }),
  );

/** The runs in which some system had an outage, each with the words for it. */
const outages = data.trend.flatMap(({ systems }, step) => {
  const down = [...systems.keys()].filter((n) => systems[n].outage);
  if (!down.length) return [];
  const total = (name) => down.reduce((sum, n) => sum + systems[n].outage[name], 0);
  const where =
    down.length < systems.length ? ` of ${listOf(down.map((n) => data.systems[n].short))}` : "";
  const errors = `${counted(total("errors"), "error")} in ${counted(total("results"), "result")}`;
  return [{ step, words: `Outage in ${runName(step)}: ${errors}${where}.` }];
});

function seriesMarks(points, x, y, labelHeight) {
  const last = data.trend.length - 1;
  const { index, text } = points.at(-1);
  const { name } = data.systems[index];
  const dots = points.map(({ step, value, text, outage }) =>
    svg(
      "circle",
      {
        cx: x(step),
        cy: y(value),
        r: step === last || outage ? 4 : 2.5,
        class: outage && "hollow",
      },
      svg("title", {}, joined(`${name}: ${text}`, runName(step), outage && "Outage")),
    ),
  );
  const stretches = [[]];
  for (const { step, value, outage } of points) {
    if (outage) stretches.push([]);
    else stretches.at(-1).push([x(step), y(value)]);
  }
  const end = letterMark(index, x(last) + 20, labelHeight, `${name}: ${text}`);
  const strokes = stretches.map((stretch) => polyline(stretch));
  return svg("g", { class: "series", ...hue(index) }, strokes, dots, end);
}

function describeTrend(measure, width) {
  const series = seriesOf(measure).filter((points) => points.length);
  const steps = [...data.trend.keys()];
  const last = steps.length - 1;
  const label = (step) => shorten(runName(step), 16);
  const labelWidth = 14 + 6.5 * Math.max(...steps.map((step) => label(step).length));
  const stride = Math.ceil((last * labelWidth) / (width - 90));
  const values = series.flat().map((point) => point.value);
  const axis = axisOf(measure, values);

  function marks(x, y) {
    const [top, bottom] = [y(axis.ticks.at(-1)), y(axis.ticks[0])];
    const reach = Math.min((x(1) - x(0)) / 2, 12);
    const bands = outages.map(({ step, words }, n) =>
      svg(
        "g",
        { class: "outage" },
        svg("title", {}, words),
        svg("rect", { x: x(step) - reach, width: 2 * reach, y: top, height: bottom - top }),
        outages[n - 1]?.step !== step - 1 && svg("text", { x: x(step), y: top - 4 }, "outage"),
      ),
    );
    const ends = series.map((points) => y(points.at(-1).value));
    const heights = spread(ends, Math.min(21, 150 / series.length));
    return [bands, series.map((points, n) => seriesMarks(points, x, y, heights[n]))];
  }

  return {
    label: `${MEASURES[measure].title} over ${counted(steps.length, "run")}`,
    x: {
      ticks: steps.filter((step) => (last - step) % stride === 0),
      range: [0, last * (1 + 12 / width)],
      format: label,
    },
    y: axis,
    marks,
  };
}

function trendCard() {
  const measures = TREND_MEASURES.filter((name) => seriesOf(name).some(({ length }) => length > 1));
  const listed = data.figureName ? "figure" : quality;
  const entry = ({ [listed]: figure, outage }) =>
    `${figure?.text ?? "-"}${outage ? " (outage)" : ""}`;
  const listing = table(
    ["run", "time (UTC)", "id", ...data.systems.map((_, index) => systemLabel(index))],
    data.trend
      .toReversed()
      .map((run) => [run.name, run.time, run.label, ...run.systems.map(entry)]),
  );
  const notes = outages.slice(-3).map(({ words }) => note(words));
  const figures = disclosure(`The ${data.trend.length} runs as a table`, false, listing);
  return measureCard("trend", "Trend", measures, describeTrend, () => [notes, figures]);
}

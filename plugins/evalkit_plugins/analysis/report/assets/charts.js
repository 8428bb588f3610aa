// Quality against cost, and the suite's trend.

const MEASURES = {
  figure: { name: data.figureName, title: data.figureName, format: plain, bounds: [] },
  rate: { name: "Pass rate", title: "Pass rate", format: percent, bounds: [0, 1] },
  score: { name: "Score", title: "Mean score", format: plain, bounds: [] },
  cost: { name: "Cost", title: "Cost of 1,000 results", format: dollars, bounds: [0] },
  p50: { name: "Latency", title: "Median latency", format: duration, bounds: [0] },
  p95: { name: "p95", title: "p95 latency", format: duration, bounds: [0] },
};
const quality = data.systems.some((system) => system.rate) ? "rate" : "score";

function axisOf(measure, values) {
  const { title, format, bounds } = MEASURES[measure];
  return { title, format, ticks: ticksFor(values, ...bounds) };
}

/** A card whose plot shows one of `measures` at a time, or nothing if there are none. */
function measureCard(id, title, measures, describe, ...notes) {
  if (!measures.length) return null;
  let [measure] = measures;
  const { element, redraw } = plot((width) => describe(measure, width));
  const choices = measures.map((name) => [name, MEASURES[name].name]);
  const tools = switcher("Measure", choices, (chosen) => {
    measure = chosen;
    redraw();
  });
  return card(id, title, tools, element, notes);
}

/** The points that are better than every cheaper one, cheapest first. */
function frontier(points) {
  const sign = quality === "score" && data.isLowerBetter ? -1 : 1;
  return points
    .toSorted((a, b) => a.x - b.x || sign * (b.y - a.y))
    .filter(({ y }, n, all) => all.slice(0, n).every((cheaper) => sign * y > sign * cheaper.y));
}

function tradeOffCard() {
  const pointsOf = (measure) =>
    data.systems.flatMap((system, index) =>
      system[measure] && system[quality]
        ? [{ ...system, index, x: system[measure].value, y: system[quality].value }]
        : [],
    );

  function describe(measure) {
    const points = pointsOf(measure);
    const heights = points.flatMap((point) => point.interval ?? point.y);
    const marks = (x, y) => [
      polyline(
        frontier(points).map((point) => [x(point.x), y(point.y)]),
        { class: "frontier" },
      ),
      points.map((point) => {
        const ends = (point.interval ?? []).map((end) => [x(point.x), y(end)]);
        return polyline(ends, { class: "whisker", ...hue(point.index) });
      }),
      points.map((point) => {
        const title = `${point.name}: ${point[quality].text} at ${point[measure].text}`;
        return letterMark(point.index, x(point.x), y(point.y), title);
      }),
    ];
    return {
      label: `${MEASURES[quality].title} against ${MEASURES[measure].title.toLowerCase()}`,
      x: axisOf(measure, [0, ...points.map((point) => point.x)]),
      y: axisOf(quality, heights),
      marks,
    };
  }

  const measures = ["cost", "p50"].filter((name) => pointsOf(name).some((point) => point.x));
  const note = h(
    "p",
    { class: "note" },
    "The dashed line joins the systems that none beats on both.",
  );
  return measureCard(
    "trade-off",
    "Quality for the price",
    measures,
    describe,
    data.systems.length > 1 && note,
  );
}

function trendCard() {
  const runs = data.trend;
  const seriesOf = (measure) =>
    data.systems.map((_, index) =>
      runs.flatMap((run, step) => {
        const figure = run.systems[index][measure];
        return figure ? [{ ...figure, run, step, index }] : [];
      }),
    );

  function describe(measure, width) {
    const series = seriesOf(measure).filter((points) => points.length);
    const last = runs.length - 1;
    const stride = Math.ceil(runs.length / Math.max(2, width / 100));
    const marks = (x, y) => {
      const heights = spread(
        series.map((points) => y(points.at(-1).value)),
        Math.min(21, 150 / series.length),
      );
      return series.map((points, n) => {
        const { index, text } = points.at(-1);
        const { name } = data.systems[index];
        const dots = points.map(({ step, value, run, text }) =>
          svg(
            "circle",
            { cx: x(step), cy: y(value), r: step === last ? 4 : 2.5 },
            svg("title", {}, `${name}: ${text}\n${run.time} ${run.label}`),
          ),
        );
        const line = polyline(points.map(({ step, value }) => [x(step), y(value)]));
        const end = letterMark(index, x(last) + 20, heights[n], `${name}: ${text}`);
        return svg("g", { class: "series", ...hue(index) }, line, dots, end);
      });
    };
    return {
      label: `${MEASURES[measure].title} over ${counted(runs.length, "run")}`,
      x: {
        ticks: [...runs.keys()].filter((step) => (last - step) % stride === 0),
        range: [0, last * (1 + 12 / width)],
        format: (step) => (step === last ? "this run" : runs[step].time.slice(...stamp)),
      },
      y: axisOf(
        measure,
        series.flat().map((point) => point.value),
      ),
      marks,
    };
  }

  const isOneDay = new Set(runs.map((run) => run.time.slice(0, 10))).size === 1;
  const stamp = isOneDay ? [11] : [5, 10];
  const measures = ["figure", "rate", "score", "cost", "p95"].filter((name) =>
    seriesOf(name).some((points) => points.length > 1),
  );
  const listed = data.figureName ? "figure" : quality;
  const listing = table(
    ["time (UTC)", "run", ...data.systems.map((_, index) => systemLabel(index))],
    runs
      .toReversed()
      .map((run) => [run.time, run.label, ...run.systems.map((s) => s[listed]?.text ?? "-")]),
  );
  const figures = disclosure(`The ${runs.length} runs as a table`, false, listing);
  return measureCard("trend", "Trend", measures, describe, figures);
}

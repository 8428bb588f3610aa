// Quality against cost or latency.

const MEASURES = {
  figure: { name: data.figureName, title: data.figureName, format: plain, bounds: [] },
  rate: { name: "Pass rate", title: "Pass rate", format: percent, bounds: [0, 1] },
  score: { name: "Score", title: "Mean score", format: plain, bounds: [] },
  cost: { name: "Cost", title: "Cost of 1,000 results", format: dollars, bounds: [0] },
  p50: { name: "Latency", title: "Median latency", format: duration, bounds: [0] },
  p95: { name: "p95", title: "p95 latency", format: duration, bounds: [0] },
};
const WIDEST_LINEAR_RATIO = 10;
const quality = data.systems.some((system) => system.rate) ? "rate" : "score";

function axisOf(measure, values) {
  const { title, format, bounds } = MEASURES[measure];
  return { title, format, ticks: ticksFor(values, ...bounds) };
}

/** A card whose plot and notes show one of `measures` at a time, or nothing if there are none. */
function measureCard(id, title, measures, describe, notesFor) {
  if (!measures.length) return null;
  let [measure] = measures;
  const { element, redraw } = plot((width) => describe(measure, width));
  const notes = h("div", { class: "notes" }, notesFor(measure));
  const choices = measures.map((name) => [name, MEASURES[name].name]);
  const tools = switcher("Measure", choices, (chosen) => {
    measure = chosen;
    fill(notes, notesFor(measure));
    redraw();
  });
  return card(id, title, tools, element, notes);
}

/** The points that are better than every cheaper one, cheapest first. */
function frontier(points) {
  const sign = quality === "score" && data.isLowerBetter ? -1 : 1;
  return points
    .filter((point) => !point.hasManyErrors)
    .toSorted((a, b) => a.x - b.x || sign * (b.y - a.y))
    .filter(({ y }, n, all) => all.slice(0, n).every((cheaper) => sign * y > sign * cheaper.y));
}

const pointsOf = (measure) =>
  data.systems.flatMap((system, index) =>
    system[measure] && system[quality]
      ? [{ ...system, index, x: system[measure].value, y: system[quality].value }]
      : [],
  );

/** Prices often differ a hundredfold, which would put all but the dearest on zero. */
function priceAxis(measure, values) {
  const { title, format } = MEASURES[measure];
  const positive = values.filter((value) => value > 0);
  if (Math.max(...positive) <= WIDEST_LINEAR_RATIO * Math.min(...positive)) {
    return axisOf(measure, [0, ...values]);
  }
  return { title: `${title} (log scale)`, ...logAxis(values, format) };
}

function describeTradeOff(measure) {
  const points = pointsOf(measure);

  function marks(x, y) {
    const at = (point) => [x(point.x), y(point.y)];
    const places = apart(points.map(at), 20);
    return [
      polyline(frontier(points).map(at), { class: "frontier" }),
      points.map((point, n) => {
        const ends = (point.interval ?? []).map((end) => [x(point.x), y(end)]);
        return [
          polyline(ends, { class: "whisker", ...hue(point.index) }),
          polyline([at(point), places[n]], hue(point.index)),
        ];
      }),
      points.map((point, n) => {
        const title = `${point.name}: ${point[quality].text} at ${point[measure].text}`;
        return letterMark(point.index, ...places[n], title, point.hasManyErrors);
      }),
    ];
  }

  return {
    label: `${MEASURES[quality].title} against ${MEASURES[measure].title.toLowerCase()}`,
    x: priceAxis(
      measure,
      points.map((point) => point.x),
    ),
    y: axisOf(
      quality,
      points.flatMap((point) => point.interval ?? point.y),
    ),
    marks,
  };
}

function tradeOffNotes(measure) {
  const about = (words, isMeant, describe = (system) => system.short) => {
    const names = data.systems.filter(isMeant).map(describe);
    return names.length > 0 && note(`${words}: ${listOf(names)}.`);
  };
  const best = frontier(pointsOf(measure)).map((point) => point.index);
  const isShown = (system) => system[measure] && system[quality];
  const lacking = (name) => `Not shown, with no ${MEASURES[name].name.toLowerCase()}`;
  return [
    data.systems.length > 1 && about("Best for the price", (_, index) => best.includes(index)),
    about(
      "Not ranked, because of too many errors",
      (system) => isShown(system) && system.hasManyErrors,
      ({ short, errors, results }) => `${short} (${count(errors)} of ${count(results)})`,
    ),
    about(lacking(measure), (system) => !system[measure]),
    about(lacking(quality), (system) => system[measure] && !system[quality]),
  ];
}

function tradeOffCard() {
  const measures = ["cost", "p50"].filter((name) => pointsOf(name).some((point) => point.x));
  return measureCard(
    "trade-off",
    "Quality for the price",
    measures,
    describeTradeOff,
    tradeOffNotes,
  );
}

// Axes, and a frame that is drawn again whenever its size changes.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const plain = formatter({ maximumSignificantDigits: 4 });
const short = formatter({ maximumSignificantDigits: 3 });
const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
const dollars = formatter({ style: "currency", currency: "USD", maximumSignificantDigits: 3 });
const duration = (ms) => (ms < 1000 ? `${short(ms)} ms` : `${short(ms / 1000)} s`);

/** Round ticks that span `values`, within the bounds. */
function ticksFor(values, least = -Infinity, most = Infinity) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  const margin = Math.max((high - low) * 0.05, Math.abs(high) * 0.02) || 1;
  [low, high] = [Math.max(low - margin, least), Math.min(high + margin, most)];
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (power * factor) <= 5.001);
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  return Array.from({ length: last - first + 1 }, (_, n) => (first + n) * step);
}

/** Powers of ten that span `values`. A zero gets a tick of its own, to the left of them. */
function logAxis(values, format) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const [low, high] = [Math.floor(Math.min(...powers)), Math.ceil(Math.max(...powers))];
  const step = Math.ceil((high - low) / 4);
  const length = Math.ceil((high - low) / step) + 1;
  const ticks = Array.from({ length }, (_, n) => 10 ** (low + n * step));
  return {
    format,
    ticks: values.includes(0) ? [0, ...ticks] : ticks,
    transform: (value) => (value > 0 ? Math.log10(value) : low - step),
  };
}

function scale({ ticks, range = [ticks[0], ticks.at(-1)], transform = Number }, from, to) {
  const [low, high] = range.map(transform);
  return (value) => from + ((transform(value) - low) / (high - low)) * (to - from);
}

/**
 * `describe(width)` gives a `label`, the axes `x` and `y` (`ticks`, `format`, and perhaps `title`,
 * `range` and `transform`), and `marks(x, y)`, which draws with the axes' scales.
 */
function plot(describe) {
  const element = h("div", { class: "plot" });

  function redraw() {
    const { clientWidth: width, clientHeight: height } = element;
    const { label, marks, ...axes } = describe(width);
    const [left, right, top, bottom] = [52, width - 22, 30, height - (axes.x.title ? 42 : 24)];
    const [x, y] = [scale(axes.x, left, right), scale(axes.y, bottom, top)];
    const text = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);
    const frame = svg(
      "g",
      { class: "axes", "aria-hidden": true },
      axes.y.ticks.map((tick) => [
        svg("line", { x1: left, x2: right, y1: y(tick), y2: y(tick) }),
        text(left - 10, y(tick) + 4, "end", axes.y.format(tick)),
      ]),
      axes.x.ticks.map((tick) => text(x(tick), bottom + 19, "middle", axes.x.format(tick))),
      text(0, 11, "start", axes.y.title),
      text((left + right) / 2, height - 3, "middle", axes.x.title),
    );
    fill(element, svg("svg", { role: "group", "aria-label": label }, frame, marks(x, y)));
  }

  new ResizeObserver(redraw).observe(element);
  return { element, redraw };
}

const polyline = (points, attributes) =>
  svg("polyline", { points: points.join(" "), ...attributes });

const letterMark = (index, x, y, title, isHollow) =>
  svg(
    "g",
    {
      class: isHollow ? "mark hollow" : "mark",
      role: "img",
      transform: `translate(${x} ${y})`,
      ...hue(index),
    },
    svg("title", {}, title),
    svg("circle", { r: 10 }),
    svg("text", { y: 4 }, letter(index)),
  );

/** Gives each point the nearest place at which its mark hides no earlier one. */
function apart(points, gap) {
  const placed = [];
  for (const [x, y] of points) {
    let place = [x, y];
    const isHiding = ([u, v]) => Math.hypot(u - place[0], v - place[1]) < gap;
    for (let turn = 1; placed.some(isHiding); turn++) {
      const reach = gap * Math.ceil(turn / 6) * 1.01; // in rings of six
      place = [x + reach * Math.cos(turn - 1), y + reach * Math.sin(turn - 1)];
    }
    placed.push(place);
  }
  return placed;
}

/** Moves heights apart until each has `gap` to itself, keeping their order and their middle. */
function spread(heights, gap) {
  const order = [...heights.keys()].sort((a, b) => heights[a] - heights[b]);
  const placed = [...heights];
  for (let n = 1; n < order.length; n++) {
    placed[order[n]] = Math.max(placed[order[n]], placed[order[n - 1]] + gap);
  }
  const drift = placed.reduce((sum, y, n) => sum + y - heights[n], 0) / placed.length;
  return placed.map((y) => y - drift);
}

// The audit's map. Each kind of case has a shape of its own.

const CIRCLE = "M-1 0a1 1 0 1 0 2 0a1 1 0 1 0-2 0";
const SQUARE = "M-.9-.9h1.8v1.8h-1.8z";
const TRIANGLE = "M-1.2-.9h2.4L0 1.2z";
const DIAMOND = "M0-1.25L1.25 0L0 1.25L-1.25 0z";
const CASE_KINDS = {
  useful: { name: "Tells systems apart", shape: CIRCLE, tone: "useful" },
  neutral: { name: "No signal", shape: CIRCLE, tone: "unjudged hollow" },
  "always passed": { name: "Always passed", shape: SQUARE, tone: "passed" },
  "always failed": { name: "Always failed", shape: DIAMOND, tone: "unjudged" },
  leaning: { name: "Leaning inverted", shape: TRIANGLE, tone: "mixed hollow" },
  inverted: { name: "Inverted", shape: TRIANGLE, tone: "failed" },
};

/** `onchoose` is given the indexes of the spots that were picked. */
function auditCard(onchoose) {
  if (!data.audit) return null;
  const { measure, reliability, notes, ungraded } = data.audit;
  const spots = data.audit.spots.map((spot, index) => ({ ...spot, index }));
  const inOrder = spots.toSorted((a, b) => a.x - b.x || b.y - a.y);
  const most = Math.max(...spots.map((spot) => spot.cases));
  const choose = (chosen) => () => onchoose(chosen.map((spot) => spot.index));

  function mark(spot, x, y) {
    const { shape, tone } = CASE_KINDS[spot.kind];
    const size = 4 + 8 * Math.sqrt((spot.cases - 1) / Math.max(most, 12));
    const transform = `translate(${x(spot.x)} ${y(spot.y)}) scale(${size})`;
    const title = spot.name + (spot.cases > 1 ? ` and ${count(spot.cases - 1)} more` : "");
    const attributes = { class: `spot ${tone}`, d: shape, transform, role: "button" };
    const keys = {
      tabindex: spot === inOrder[0] ? 0 : -1,
      onkeydown: (event) => onKey(event, spot),
    };
    spot.element = svg(
      "path",
      { ...attributes, ...keys, onclick: choose([spot]) },
      svg("title", {}, title),
    );
    return spot.element;
  }

  /** The map is one stop for Tab, and the arrows go through its spots from left to right. */
  function onKey(event, spot) {
    const by = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    const isChoice = event.key === "Enter" || event.key === " ";
    if ((!by && !isChoice) || event.altKey || event.metaKey) return;
    event.preventDefault();
    if (isChoice) choose([spot])();
    else inOrder[inOrder.indexOf(spot) + by]?.element.focus();
  }

  const isRate = measure === "pass rate";
  const { element } = plot(() => ({
    label: `Each case's ${measure} against its discrimination`,
    x: {
      title: isRate
        ? "Pass rate over all systems, from hard to easy"
        : `Mean ${measure} over all systems`,
      format: isRate ? percent : plain,
      ticks: isRate ? [0, 0.25, 0.5, 0.75, 1] : ticksFor(spots.map((spot) => spot.x)),
      range: isRate ? [-0.03, 1.03] : undefined,
    },
    y: {
      title: "Discrimination: above 0, better systems do better",
      format: plain,
      ticks: [-1, -0.5, 0, 0.5, 1],
    },
    marks: (x, y) => spots.toSorted((a, b) => b.cases - a.cases).map((spot) => mark(spot, x, y)),
  }));

  const legend = Object.entries(CASE_KINDS).map(([kind, { name, shape, tone }]) => {
    const members = spots.filter((spot) => spot.kind === kind);
    const total = members.reduce((sum, spot) => sum + spot.cases, 0);
    const sample = svg("path", { class: `spot ${tone}`, d: shape });
    const face = [svg("svg", { viewBox: "-1.5 -1.5 3 3" }, sample), `${name} ${count(total)}`];
    return total > 0 && h("button", { title: "List these cases", onclick: choose(members) }, face);
  });

  return card(
    "audit",
    "Which cases tell systems apart",
    reliability && h("span", { class: "note" }, "Reliability ", h("b", {}, reliability)),
    element,
    h("div", { class: "legend" }, legend),
    ungraded > 0 && note(`Not on the map, with too few grades: ${counted(ungraded, "case")}.`),
    notes.map((text) => note(`${text[0].toUpperCase()}${text.slice(1)}.`)),
  );
}

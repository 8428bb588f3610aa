// The scripts are joined into one module, in the order that page.py lists them.
// Elements are made only here, and a string always becomes a text node.

const data = JSON.parse(document.getElementById("data").textContent);

const isPresent = (value) => value != null && value !== false;
const present = (children) => children.flat(Infinity).filter(isPresent);

function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (name.startsWith("aria-")) element.setAttribute(name, value);
    else if (isPresent(value)) element.setAttribute(name, value);
  }
  return fill(element, children);
}

const h = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const listOf = (texts) => new Intl.ListFormat("en").format(texts);
const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

// A system keeps one letter throughout, so that its colour is never needed.
const letter = (index) =>
  (index < 26 ? "" : letter(Math.floor(index / 26) - 1)) + String.fromCharCode(65 + (index % 26));
const hue = (index) => ({ "--hue": `var(--series-${index % 6})` });

/** `length` is `short` or `name`. */
const systemLabel = (index, length = "short") =>
  h(
    "span",
    { class: "system", title: data.systems[index].name },
    h("span", { class: "letter", "aria-hidden": true, ...hue(index) }, letter(index)),
    h("bdi", {}, data.systems[index][length]),
  );

const ICONS = {
  passed: "M3 8.5l3.3 3.3L13 4.7",
  failed: "M4 4l8 8M12 4l-8 8",
  mixed: "M2 9.5c2-5 4-5 6-1.5s4 3.5 6-1.5",
  error: "M8 3v6M8 12.5v.5",
  unjudged: "M5 8h6",
  broke: "M8 3v10M4 9l4 4 4-4",
  fixed: "M8 13V3M4 7l4-4 4 4",
  previous: "M10 3L5 8l5 5",
  next: "M6 3l5 5-5 5",
  theme: "M8 2a6 6 0 100 12A6 6 0 008 2v12M10.5 3v10",
};

const icon = (name) =>
  svg(
    "svg",
    { class: "icon", viewBox: "0 0 16 16", "aria-hidden": true },
    svg("path", { d: ICONS[name] }),
  );

const iconButton = (name, label, onclick) =>
  h("button", { class: "square", "aria-label": label, title: label, onclick }, icon(name));

const note = (...children) => h("p", { class: "note" }, children);

const lines = (texts, attributes = {}) =>
  texts.length > 0 &&
  h(
    "ul",
    attributes,
    texts.map((text) => h("li", {}, text)),
  );

function card(id, title, tools, ...children) {
  const heading = h("h2", { id: `${id}-title` }, title);
  const attributes = { class: "card", id, "aria-labelledby": heading.id };
  return h("section", attributes, h("header", {}, heading, tools), children);
}

/** A row of buttons, one of them pressed. `choices` holds pairs of a value and its label. */
function switcher(label, choices, onchoose, chosen = choices[0][0]) {
  const buttons = choices.map(([value, text]) => {
    const onclick = ({ currentTarget }) => {
      for (const button of buttons) button.ariaPressed = button === currentTarget;
      onchoose(value);
    };
    return h("button", { "aria-pressed": value === chosen, onclick }, text);
  });
  return h("div", { class: "switcher", role: "group", "aria-label": label }, buttons);
}

function dropdown(label, options, onchoose, chosen) {
  const onchange = ({ target }) => onchoose(options[target.selectedIndex][0]);
  const items = options.map(([value, text]) =>
    h("option", { selected: value === chosen }, shorten(text, 70)),
  );
  return h("select", { "aria-label": label, autocomplete: "off", onchange }, items);
}

/** Where a table is too wide for its place, each row becomes a list of labelled values. */
function table(header, rows, right = []) {
  const labels = header.map((title) => title.title ?? title);
  const line = (tag, cells) =>
    h(
      "tr",
      {},
      cells.map((cell, n) =>
        h(tag, { class: right.includes(n) && "number", "data-label": labels[n] }, cell),
      ),
    );
  const body = h(
    "tbody",
    {},
    rows.map((cells) => line("td", cells)),
  );
  const whole = h("table", {}, h("thead", {}, line("th", header)), body);
  const frame = h("div", { class: "scroll" }, whole);
  new ResizeObserver(() =>
    requestAnimationFrame(() => {
      whole.classList.remove("stacked");
      whole.classList.toggle("stacked", whole.offsetWidth > frame.clientWidth + 1);
    }),
  ).observe(frame);
  return frame;
}

const disclosure = (title, isOpen, ...children) =>
  h("details", { open: isOpen }, h("summary", {}, title), children);

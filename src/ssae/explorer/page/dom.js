// Building blocks of every view. Text enters the page as text nodes, and never as markup.

let data;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

// h("td.left", {title: "..."}, ...children). The attributes may be left out.
function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = fill(document.createElement(tag), children[0]?.constructor === Object ? children.shift() : null, children);
  node.classList.add(...classes);
  return node;
}

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function show(node, ...children) {
  node.replaceChildren();
  return fill(node, null, children);
}

const fixed = (value, digits = 2) => (value == null ? "–" : value.toFixed(digits));
const percent = (value, digits = 1) => (value == null ? "–" : `${(100 * value).toFixed(digits)}%`);
const count = (value) => value.toLocaleString("en-US");
const signed = (value, digits = 2) => (value > 0 ? "+" : "") + fixed(value, digits);
const spaced = (name) => name.replaceAll("_", " ");
const estimate = (found, digits, format = fixed) =>
  found ? [format(found.value, digits), h("small", ` ${format(found.low, digits)} to ${format(found.high, digits)}`)] : "–";

function maths({ tex, source, display }) {
  const node = h("span.maths", { title: source, class: display && "display" });
  // Macros could blow a short text up, and \label would put the user's ids into the page.
  if (/\\(?:[gex]?def|let|(?:re)?newcommand|providecommand|label|(?:eq)?ref)\b/.test(tex)) return source;
  try {
    temml.render(tex, node, { displayMode: display, throwOnError: true, trust: false, maxSize: [20, 200] });
    return node;
  } catch {
    return source;
  }
}

// See text.py.
const rich = (pieces) =>
  h("span.text", [pieces].flat().map((piece) =>
    typeof piece === "string" ? piece : "mark" in piece ? h("mark", piece.mark) : maths(piece)));

function url(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  return `#/${path}${given.size ? `?${given}` : ""}`;
}

const code = (text) => h("code", text);
const link = (href, ...children) => h("a", { href }, children);
const labelFails = (feature) => feature.label_check?.holds === false;
const featureName = (number, label = data.features[number].label) => `${number} ${label ?? ""}`.trim();
const featureLink = (number, label) => link(url(`feature/${number}`), featureName(number, label));
const quoted = (words) => words.map((word) => `“${word}”`).join(", ");

// What a label that was found on other traces is worth on these.
const labelNote = ({ label_check: check }) => check && h("small", check.holds
  ? ` fits ${percent(check.step_share, 0)} of its steps`
  : [" label fails here", check.words.length > 0 && `; goes with ${quoted(check.words)}`]);
const hasTrace = (number) => number != null && (data.live || data.byNumber.has(number));

function traceLink(number, id, step, feature) {
  const text = `trace ${id}, step ${step}`;
  return hasTrace(number) ? link(url(`trace/${number}`, { step, feature }), text) : text;
}

// A column is its title, with any classes after a "|". A row may have `leading`, to stand out.
function table(columns, rows, name = "table") {
  const parts = columns.map((column) => column.split("|"));
  const cell = (tag, at, content) => h(tag, { class: parts[at][1], scope: tag === "th" && "col" }, content);
  return h("div.scroll", { tabindex: 0 }, h(name,
    h("thead", h("tr", parts.map(([title], at) => cell("th", at, title)))),
    h("tbody", rows.map((row) => h("tr", { class: row.leading && "leading" }, row.map((content, at) => cell("td", at, content)))))));
}

const tiles = (...rows) =>
  h("div.tiles", rows.filter(Boolean).map(([value, title, beside]) => h("div", h("b", value), title, h("small", beside))));

const terms = (...rows) => h("dl", rows.filter(Boolean).map(([name, value]) => [h("dt", name), h("dd", value)]));

const PAGE_ROWS = 60;

// A table that is searched, filtered and sorted by the URL's query. `choices` maps a name in the query to its title and
// options; the first option is the default, and each filters or, under `sort`, gives a row's key.
function browser({ path, query, items, noun, matches, choices, columns, row }) {
  const state = Object.fromEntries(query), results = h("div"), status = h("p.soft", { role: "status" });
  const option = (name) => choices[name][1].get(state[name]) ?? choices[name][1].values().next().value;

  function update(rows = PAGE_ROWS) {
    const words = (state.q ?? "").toLowerCase().split(/\s+/).filter(Boolean), key = option("sort");
    const filters = Object.keys(choices).filter((name) => name !== "sort").map(option);
    const found = items.filter((item) => filters.every((keep) => keep(item)) && words.every((word) => matches(item, word)));
    found.sort((a, b) => key(a) - key(b));
    status.textContent = `${count(found.length)} of ${count(items.length)} ${noun}`;
    const more = () => {
      update(rows + 4 * PAGE_ROWS);
      results.querySelectorAll("tbody tr")[rows].querySelector("a").focus();
    };
    show(results, found.length > 0 && table(columns, found.slice(0, rows).map(row), "table.wide"),
      found.length > rows && h("button", { onclick: more }, "Show more"));
  }

  const oninput = ({ target }) => {
    state[target.name] = target.value;
    history.replaceState(null, "", url(path, state));
    update();
  };
  update();
  return [
    h("div.controls",
      h("label", "Search", h("input", { type: "search", name: "q", value: state.q, oninput, placeholder: "Press /" })),
      Object.entries(choices).map(([name, [title, options]]) => h("label", title, h("select", { name, oninput },
        [...options.keys()].map((value) => h("option", { value: value, selected: value === state[name] }, value)))))),
    status, results,
  ];
}

const options = (entries) => new Map(Object.entries(entries));

// Building blocks of every view. Text enters the page as text nodes, and never as markup.

let data;

// What each key does in the view that is shown.
const viewKeys = new Map();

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
// A concept is strong in few steps, so a small share gets one more digit.
const digitsFor = (share) => (share && Math.abs(share) < 0.01 ? 2 : 1);
const percent = (value, digits = digitsFor(value)) => (value == null ? "–" : `${(100 * value).toFixed(digits)}%`);
const count = (value) => value.toLocaleString("en-US");
const signed = (value, digits = 2) => (value > 0 ? "+" : "") + fixed(value, digits);
const spaced = (name) => name.replaceAll("_", " ");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const listOf = (words) => new Intl.ListFormat("en-GB").format(words);

// A figure with its interval. A table saves the three numbers under `estimate` in columns of their own.
function estimate(found, digits, format = fixed) {
  if (!found) return "–";
  const range = found.low !== found.high && h("small.range", ` ${format(found.low, digits)} to ${format(found.high, digits)}`);
  return Object.assign([format(found.value, digits), range], { estimate: found });
}

function url(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  return `#/${path}${given.size ? `?${given}` : ""}`;
}

function address() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  return { path, query: new URLSearchParams(query) };
}

// Put a part of the view's state into the URL, so that Back, a reload and a copied link all keep it.
function remember(changes) {
  const { path, query } = address();
  history.replaceState(history.state, "", url(path, { ...Object.fromEntries(query), ...changes }));
}

const numberIn = (query, name) => (/^\d+$/.test(query.get(name)) ? Number(query.get(name)) : null);
const numbersIn = (query, name) => new Set(query.get(name)?.match(/\d+/g)?.map(Number));

// A part that is folded away until it is asked for, and is only then built. `name` is its key in the URL.
function foldout(name, title, build, isOpenAtFirst = false) {
  const open = Boolean(numberIn(address().query, name) ?? isOpenAtFirst);
  const node = h("details", { open }, h("summary", title), open && build());
  node.addEventListener("toggle", () => {
    if (node.isConnected) remember({ [name]: node.open === isOpenAtFirst ? null : Number(node.open) });
    if (node.open && node.children.length === 1) fill(node, null, [build()]);
  });
  return node;
}

const menu = (title, name, values, chosen, oninput, wording = String) =>
  h("label", title, h("select", { name, oninput }, values.map((value) => h("option", { value, selected: value === chosen }, wording(value)))));

const code = (text) => h("code", text);
const link = (href, ...children) => h("a", { href }, children);
const quoted = (words) => words.map((word) => `“${word}”`).join(", ");
const sum = (values) => values.reduce((total, value) => total + value, 0);
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);
const hasTrace = (number) => number != null && (data.live || data.byNumber.get(number)?.steps != null);

function traceLink(number, id, step, feature) {
  const text = `trace ${id}, step ${step}`;
  return hasTrace(number) ? link(url(`trace/${number}`, { step, feature }), text) : text;
}

const tiles = (...rows) =>
  h("div.tiles", rows.filter(Boolean).map(([value, title, beside]) => h("div", h("b", value), title, h("small", beside))));

const terms = (...rows) => h("dl", rows.filter(Boolean).map(([name, value]) => [h("dt", name), h("dd", value)]));

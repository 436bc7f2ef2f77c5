// Plots that fit their place and save as SVG, and tables that save as CSV.

const PLOT_BLUE = "#4a90d9", DARK_INK = "#1b1f24";

function save(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// A plot is styled by attributes alone, and its ink is currentColor, so that it needs no style sheet once it is saved.
const canvas = (width, height, ...children) =>
  svg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, fill: "currentColor", "font-size": 11, "font-family": "system-ui, sans-serif" }, children);

const label = (x, y, text, anchor = "start", more = {}) => svg("text", { x, y, "text-anchor": anchor, ...more }, text);

const LETTER_WIDTH = 6.2; // Of a label, roughly.

function saveSvg(name, drawing) {
  const copy = fill(drawing.cloneNode(true), { color: DARK_INK }, []);
  copy.querySelectorAll(".transient").forEach((node) => node.remove());
  copy.querySelectorAll("a").forEach((node) => node.removeAttribute("href"));
  // XML allows no control characters, and a step's text may have them.
  save(`${name}.svg`, "image/svg+xml", new XMLSerializer().serializeToString(copy).replace(/[\0-\x08\v\f\x0e-\x1f]/g, ""));
}

// `draw(width)` gives an <svg>. It is called again when the width changes, and by the result's `redraw`.
function fitted(draw) {
  let width = Math.max(document.querySelector("main").clientWidth - 32, 200);
  const node = h("div.plot", draw(width));
  node.redraw = () => show(node, draw(width));
  new ResizeObserver(() => {
    if (!node.clientWidth || node.clientWidth === width) return;
    width = node.clientWidth;
    requestAnimationFrame(node.redraw);
  }).observe(node);
  return node;
}

const saveButton = (kind, what, onclick) => h("button.save", { type: "button", onclick, "aria-label": `Save as ${kind}: ${what}` }, `Save as ${kind}`);

function plot(name, description, draw) {
  const node = fitted(draw);
  return h("figure", { "aria-label": description }, node, saveButton("SVG", name, () => saveSvg(name, node.firstChild)));
}

// What a cell says, with maths as it was written.
function plainText(content) {
  if (Array.isArray(content)) return content.map(plainText).join("");
  if (!(content instanceof Element)) return content instanceof Node ? content.textContent : String(content === false ? "" : content ?? "");
  return content.matches(".maths") ? content.title : content.matches("svg") ? "" : plainText([...content.childNodes]);
}

// A spreadsheet would run text that begins like a formula. An apostrophe before it keeps it text.
function csvCell(content) {
  const text = plainText(content), isFormula = /^\s*[=+\-@]|^[\t\r]/.test(text) && !/^[+-]?[\d.]+(e-?\d+|%)?$/.test(text);
  return typeof content === "number" ? text : `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

// The byte order mark tells Excel that the file is UTF-8.
const saveCsv = (name, rows) => save(`${name}.csv`, "text/csv", `\ufeff${rows.map((row) => `${row.map(csvCell).join(",")}\r\n`).join("")}`);

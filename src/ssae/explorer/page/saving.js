// Plots that fit their place and save as SVG, and tables that save as CSV.

const PLOT_BLUE = "#4a90d9", DARK_INK = "#1b1f24";

// The file is named for the run and for what it holds.
function save(title, extension, type, text) {
  const name = `${data.name} ${title}`.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 150).replace(/^-|-$/g, "");
  const href = URL.createObjectURL(new Blob([text], { type }));
  h("a", { href, download: `${name}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// A plot is styled by attributes alone, and its ink is currentColor, so that it needs no style sheet once it is saved.
const canvas = (width, height, ...children) =>
  svg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, fill: "currentColor", "font-size": 11, "font-family": "system-ui, sans-serif" }, children);

const label = (x, y, text, anchor = "start", more = {}) => svg("text", { x, y, "text-anchor": anchor, ...more }, text);

const LETTER_WIDTH = 6.2; // Of a label, roughly.

const linesOf = (text, letters) => text.match(new RegExp(`\\S.{0,${letters - 1}}(?=\\s|$)|\\S{1,${letters}}`, "gs")) ?? [];

// A saved plot stands alone: on white, under its title and what it counts.
function saveSvg(title, counts, drawing) {
  const margin = 16, [width, height] = [drawing.width.baseVal.value, drawing.height.baseVal.value], copy = drawing.cloneNode(true);
  copy.querySelectorAll(".transient").forEach((node) => node.remove());
  copy.querySelectorAll("a").forEach((node) => node.removeAttribute("href"));
  let y = margin;
  const lines = (text, size, weight) => linesOf(text, Math.floor(width / (0.6 * size))).map((line) =>
    label(margin, (y += 1.4 * size), line, "start", { "font-size": size, "font-weight": weight }));
  const heading = [lines(title, 16, 600), lines(`${counts} From ${data.name}, as read by ${readerName()}.`, 12, 400)];
  const sheet = canvas(width + 2 * margin, y + height + 2 * margin,
    svg("rect", { width: "100%", height: "100%", fill: "white" }), heading, fill(copy, { x: margin, y: y + margin, overflow: "visible" }, []));
  sheet.setAttribute("color", DARK_INK);
  // XML allows no control characters, and a step's text may have them.
  save(title, "svg", "image/svg+xml", new XMLSerializer().serializeToString(sheet).replace(/[\0-\x08\v\f\x0e-\x1f]/g, ""));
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

// `counts` says what the plot counts. It stands above it, on the page and in the saved file.
function plot(title, counts, draw) {
  const node = fitted(draw);
  return h("figure", { "aria-label": title }, h("p.soft", counts), node, saveButton("SVG", title, () => saveSvg(title, counts, node.firstChild)));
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
const saveCsv = (title, rows) => save(title, "csv", "text/csv", `\ufeff${rows.map((row) => `${row.map(csvCell).join(",")}\r\n`).join("")}`);

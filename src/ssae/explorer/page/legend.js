// Moves and marks: their badges, and what they mean. moves/ribbon.py gives their colours, letters and shapes.

const legendOf = (trace) => trace?.legend ?? data.legend;

// These steps have no move, and are shown as such in the place of one.
const TOOL_CALL = { name: "tool call", colour: "#58616d", letter: "\u00a0", meaning: "A call of a tool. It has no move." };
const UNFAMILIAR = {
  name: "unfamiliar", colour: "#e6e1d6", letter: "?",
  meaning: "Unlike nearly all steps that the model learned from. It gets no move and no mark, and counts in no share.",
};

// `ssae settle` asks a model for its answer after a step.
const FLIP = { name: "answer changes", shape: "M0 -3l3.5 6h-7z", meaning: "If the thinking stopped here, the model would give another answer than at the cut before." };

const moveAt = (trace, step) => legendOf(trace).moves[trace.ribbon.moves[step]];
const marksAt = (trace, step) => legendOf(trace).marks.filter((_, mark) => trace.ribbon.marks[mark].includes(step));

function kindAt(trace, step) {
  if (trace.ribbon.moves[step] >= 0) return moveAt(trace, step);
  if (trace.ribbon.calls.includes(step)) return TOOL_CALL;
  return trace.ribbon.unfamiliar.includes(step) ? UNFAMILIAR : undefined;
}

const markShape = (mark, x, y) => svg("path", { d: mark.shape, transform: `translate(${x} ${y})` });
const moveBadge = (move) => move && h("span.move", { title: move.meaning },
  h("i", { style: `background: ${move.colour}`, "aria-hidden": true, "data-letter": move.letter }), move.name);
const markBadge = (mark) => h("span.mark", { title: mark.meaning, class: mark.is_fine && "fine" },
  svg("svg", { width: 10, height: 10, fill: "currentColor", "aria-hidden": true }, markShape(mark, 5, 5)), mark.name);
const badge = (entry) => (entry.shape ? markBadge(entry) : moveBadge(entry));
const badgesAt = (trace, step) => trace.ribbon && [moveBadge(kindAt(trace, step)), marksAt(trace, step).map(markBadge)];

const meaningOf = (entry) => entry.meaning ?? "It comes from your own labels.";
const definedBadge = (entry) => [badge(entry), h("small.meaning", meaningOf(entry))];
const entryNamed = (name) => [...data.legend.moves, ...data.legend.marks].find((entry) => entry.name === name);
const legendKey = () => h("div.legend", data.legend.moves.map(moveBadge));
const meanings = (entries) => fill(terms(...entries.map((entry) => [badge(entry), meaningOf(entry)])), { class: "meanings" }, []);

const glossary = (legend = data.legend) => legend && foldout("meanings", "What the moves and marks mean", () => [
  h("p.soft", "A step has one move, and any number of marks. A classifier names them, and makes mistakes."),
  meanings([...legend.moves, ...legend.marks, UNFAMILIAR])]);

// A drawing with a key under it. The fine marks share a shape, and so have one entry.
function withLegend(drawing, { moves, marks }) {
  const width = drawing.width.baseVal.value, fine = marks.find((mark) => mark.is_fine);
  const entries = [...moves, ...marks.filter((mark) => !mark.is_fine), ...(fine ? [{ ...fine, name: "another mark" }] : [])];
  let [x, y] = [0, drawing.height.baseVal.value + 14];
  const key = entries.map((entry) => {
    const size = 28 + LETTER_WIDTH * entry.name.length;
    if (x + size > width) [x, y] = [0, y + 18];
    const left = x;
    x += size;
    const sign = entry.shape ? markShape(entry, left + 7, y - 4) : [
      svg("rect", { x: left, y: y - 11, width: 14, height: 14, fill: entry.colour }),
      label(left + 7, y, entry.letter, "middle", { fill: DARK_INK })];
    return [sign, label(left + 18, y, entry.name)];
  });
  return canvas(width, y + 6, drawing, key);
}

// The key of some traces' ribbons, with the kinds of step that only some traces have.
function ribbonLegend(traces) {
  const { moves, marks } = legendOf(traces[0]), has = (kind) => traces.some(({ ribbon }) => ribbon[kind].length);
  return { moves: [...moves, ...(has("calls") ? [TOOL_CALL] : []), ...(has("unfamiliar") ? [UNFAMILIAR] : [])], marks: [...marks, ...(has("flips") ? [FLIP] : [])] };
}

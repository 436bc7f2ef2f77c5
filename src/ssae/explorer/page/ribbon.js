// A trace's moves as one strip. moves/ribbon.py makes its data.

// Stretches of one move, as {move, start, stop}.
function runsOf(moves) {
  const runs = [];
  moves.forEach((move, step) => (runs.at(-1)?.move === move ? runs.at(-1).stop++ : runs.push({ move, start: step, stop: step + 1 })));
  return runs;
}

// `settled` is the last step that the answer needs, so its line stands after that step.
const settledName = ({ settled }) => (settled < 0 ? "answer settled without thinking" : `answer settled after step ${settled}`);

// The places that a ribbon marks with a line, each with its words and its key.
const landmarks = ({ ribbon }) => [
  { step: ribbon.answer, name: "answer first appears", key: "a" },
  { step: ribbon.settled == null ? null : Math.min(ribbon.settled + 1, ribbon.moves.length - 1), name: settledName(ribbon), key: "s" },
  { step: ribbon.thinking, name: "thinking ends", key: "e" },
  { step: ribbon.loop?.[0], name: "loop begins", key: "l" },
].filter(({ step }) => step != null);

// Each mark with the `steps` that carry it. A fine mark that none carries is left out.
const marksIn = (trace) => legendOf(trace).marks.map((mark, at) => ({ ...mark, steps: trace.ribbon.marks[at] }))
  .filter(({ is_fine: isFine, steps }) => !isFine || steps.length);

// A small ribbon has room only for the marks of single moments. `checking` covers long stretches.
const isTicked = (mark) => !mark.is_fine && mark.name !== "checking";

function describeRibbon(trace) {
  const marks = marksIn(trace).filter(({ steps }) => steps.length).map(({ name, steps }) => `${steps.length} with ${name}`);
  const { calls, turns, unfamiliar } = trace.ribbon;
  const run = [turns.length > 0 && `${turns.length + 1} turns`, calls.length > 0 && `${calls.length} with a tool call`,
    unfamiliar.length > 0 && `${unfamiliar.length} unfamiliar`];
  return [`${trace.length} steps`, ...run.filter(Boolean), ...marks, ...landmarks(trace).map(({ step, name, key }) => (key === "s" ? name : `${name} at step ${step}`))].join(", ");
}

// For lists: it stretches to its cell. `scale` is the number of steps that would fill it.
function smallRibbon(trace, scale = trace.length) {
  const { ribbon } = trace, byMove = Map.groupBy(runsOf(ribbon.moves).filter(({ move }) => move >= 0), ({ move }) => move);
  const lines = (name, steps, from, to, more) => svg("path", {
    class: name, d: steps.filter((step) => step != null).map((step) => `M${step} ${from}V${to}`).join(""),
    stroke: "currentColor", "stroke-width": 1.5, "vector-effect": "non-scaling-stroke", ...more,
  });
  return svg("svg", { class: "small-ribbon", viewBox: `0 0 ${scale} 26`, preserveAspectRatio: "none", role: "img" },
    svg("title", {}, describeRibbon(trace)),
    [...byMove].map(([move, runs]) => svg("path", {
      fill: legendOf(trace).moves[move].colour, d: runs.map(({ start, stop }) => `M${start} 6H${stop}V20H${start}z`).join(""), "shape-rendering": "crispEdges",
    })),
    svg("path", { class: "calls", fill: "currentColor", opacity: 0.6, d: ribbon.calls.map((step) => `M${step} 11h1v4h-1z`).join("") }),
    svg("path", { class: "unfamiliar", fill: UNFAMILIAR.colour, d: ribbon.unfamiliar.map((step) => `M${step} 6h1v14h-1z`).join("") }),
    lines("marks", marksIn(trace).filter(isTicked).flatMap(({ steps }) => steps).map((step) => step + 0.5), 0, 5),
    lines("answer", [ribbon.answer == null ? null : ribbon.answer + 0.5], 6, 26, { "stroke-width": 2.5 }),
    lines("end", [ribbon.thinking], 0, 26, { "stroke-dasharray": "2 2" }),
    lines("settled", [ribbon.settled == null ? null : ribbon.settled + 1], 0, 26, { stroke: "var(--accent)", "stroke-width": 3 }),
    ribbon.loop && svg("path", { d: `M${ribbon.loop[0]} 22H${ribbon.loop[1]}v3H${ribbon.loop[0]}z`, fill: "currentColor" }));
}

function smallRibbonNote() {
  const ticked = data.legend.marks.filter(isTicked).map(({ name }) => name);
  return [ticked.length > 0 && `Ticks above a ribbon are the marks ${listOf(ticked)}. `,
    "The thick line is where the answer first appears, the dotted one where thinking ends, and a bar below is a loop. ",
    data.traces.some(({ ribbon }) => ribbon?.settled != null) && "The coloured line is where the forced answer settles. ",
    "A thin grey stretch is a tool call, and a pale one is unfamiliar to the model."];
}

const RIBBON_COUNTS = "Steps run from left to right, and are numbered below. A step's colour is its move, and the shapes above it are its marks.";
const MARK_ROW = 10, STRIP = 26, LANE = 13, TEXT_ROW = 15;

// With `lanes`, each move and mark has a named row of its own. The result has `stepAt(event)`, and `xOf(step)` for its left edge.
function drawRibbon(trace, width, { lanes = false, scale = trace.length } = {}) {
  const { ribbon } = trace, { moves } = legendOf(trace);
  const marks = marksIn(trace).map((mark, at) => (lanes ? { ...mark, row: at } : mark));
  const markRows = lanes ? marks.length : new Set(legendOf(trace).marks.map(({ row }) => row)).size, markY = ({ row }) => TEXT_ROW + MARK_ROW * row + 5;
  const left = lanes ? Math.min(8 + LETTER_WIDTH * Math.max(...[...moves, ...marks].map(({ name }) => name.length)), width / 3) : 0;
  const cell = (width - left - 4) / scale, xOf = (step) => left + step * cell;
  const top = TEXT_ROW + MARK_ROW * markRows + 2, bottom = top + (lanes ? LANE * moves.length : STRIP), taken = [];

  // Words beside the place x, on a side where they fit and cover no others.
  function words(x, y, text, more = { "font-weight": 600 }) {
    const size = LETTER_WIDTH * text.length + 4;
    const isFree = (from) => from >= 0 && from + size <= width && !taken.some((other) => other.y === y && from < other.to && other.from < from + size);
    const from = [x, x - size].find(isFree);
    if (from === undefined) return null;
    taken.push({ y, from, to: from + size });
    return from === x ? label(x + 3, y, text, "start", more) : label(x - 3, y, text, "end", more);
  }

  const line = (x, from, to, more) => svg("path", { d: `M${x} ${from}V${to}`, stroke: "currentColor", "stroke-width": 1.5, ...more });
  const run = ({ move, start, stop }) => {
    const [y, height, size] = [lanes ? top + LANE * move : top, lanes ? LANE - 1 : STRIP, (stop - start) * cell];
    return [svg("rect", { x: xOf(start), y, width: lanes ? Math.max(size, 1) : size, height, fill: moves[move].colour, "shape-rendering": "crispEdges" }),
      !lanes && size >= 8 && label(xOf(start) + size / 2, y + 17, size > LETTER_WIDTH * moves[move].name.length + 8 ? moves[move].name : moves[move].letter, "middle", { fill: DARK_INK })];
  };
  // The fine marks share a row, so each is named beside its dot where that covers no other.
  const fineNames = () => {
    const dots = marks.filter((mark) => mark.is_fine).flatMap((mark) => mark.steps.map((step) => ({ mark, x: xOf(step + 0.5), y: markY(mark) + 3 })));
    taken.push(...dots.map(({ x, y }) => ({ y, from: x - 2, to: x + 2 })));
    return dots.map(({ mark, x, y }) => words(x + 2, y, mark.name, { "font-size": 10, opacity: 0.75 }));
  };
  const unfamiliar = (step) => [
    svg("rect", { x: xOf(step), y: top, width: cell, height: bottom - top, fill: UNFAMILIAR.colour }),
    cell >= 8 && label(xOf(step + 0.5), top + 17, UNFAMILIAR.letter, "middle", { fill: DARK_INK })];
  const [above, below] = [TEXT_ROW - 4, bottom + TEXT_ROW], stride = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 5000].find((steps) => steps * cell >= 70) ?? scale;
  const ticks = Array.from({ length: Math.ceil(trace.length / stride) }, (_, at) => at * stride);
  const lowest = ribbon.settled == null ? below : below + TEXT_ROW;
  const drawing = canvas(width, lowest + 4,
    lanes && [moves.map(({ name }, at) => [label(left - 6, top + LANE * at + 10, name, "end"),
      svg("rect", { x: left, y: top + LANE * at, width: trace.length * cell, height: LANE - 1, opacity: 0.06 })]),
    marks.map(({ name }, at) => label(left - 6, TEXT_ROW + MARK_ROW * at + 8, name, "end", { "font-size": 10 }))],
    svg("g", { class: "runs" }, runsOf(ribbon.moves).filter(({ move }) => move >= 0).map(run)),
    svg("g", { class: "calls", fill: TOOL_CALL.colour }, ribbon.calls.map((step) => svg("rect", { x: xOf(step), y: (top + bottom) / 2 - 4, width: cell, height: 8 }))),
    svg("g", { class: "turns" }, ribbon.turns.map((step) => line(xOf(step), top - 2, bottom + 2, { "stroke-width": 1 }))),
    svg("g", { class: "unfamiliar" }, ribbon.unfamiliar.map(unfamiliar)),
    marks.map((mark) => svg("g", { class: "marks" }, mark.steps.map((step) => markShape(mark, xOf(step + 0.5), markY(mark))))),
    !lanes && fineNames(),
    ribbon.answer != null && [line(xOf(ribbon.answer + 0.5), 1, top), line(xOf(ribbon.answer + 0.5), top, bottom, { opacity: cell < 8 || lanes ? 1 : 0 }),
      words(xOf(ribbon.answer + 0.5), above, "answer first appears")],
    ribbon.thinking != null && [line(xOf(ribbon.thinking), top - 3, below, { "stroke-dasharray": "3 2" }), words(xOf(ribbon.thinking), below, "thinking ends")],
    svg("g", { class: "flips" }, ribbon.flips.map((step) => markShape(FLIP, xOf(step + 1), bottom + 3))),
    ribbon.settled != null && [line(xOf(ribbon.settled + 1), top - 3, lowest, { class: "settled", "stroke-width": 2.5 }), words(xOf(ribbon.settled + 1), lowest, settledName(ribbon))],
    trace.cut_off && words(xOf(trace.length), above, "cut off"),
    ribbon.loop && [svg("rect", { class: "loop", x: xOf(ribbon.loop[0]), y: bottom + 1, width: (ribbon.loop[1] - ribbon.loop[0]) * cell, height: 3 }), words(xOf(ribbon.loop[0]), below, "loop")],
    ticks.map((step) => {
      const number = words(xOf(step), below, String(step), { opacity: 0.7 });
      return number && [line(xOf(step) + 0.5, bottom, below - 2, { opacity: 0.4, "stroke-width": 1 }), number];
    }));
  const stepAt = ({ clientX }) => Math.max(0, Math.min(Math.floor((clientX - drawing.getBoundingClientRect().left - left) / cell), trace.length - 1));
  return Object.assign(drawing, { stepAt, xOf, top, bottom });
}

// The ribbon that stays above a trace's text, and the buttons and keys that lead through it.
// `choose(step)` goes to a step, and `chosen()` is where the reader is. The result's `update(first, last)` shows the steps in view.
function ribbonPanel(trace, choose, chosen) {
  const { ribbon } = trace, legend = legendOf(trace), starts = runsOf(ribbon.moves), readout = h("div.readout", { "aria-hidden": true });
  const view = svg("rect", { class: "transient", height: TEXT_ROW + 2, fill: "var(--accent)" });
  const cursor = svg("rect", { class: "transient cursor", fill: "none", stroke: "currentColor", "stroke-width": 2 });
  const describe = (step) => `Step ${step}, ${[kindAt(trace, step), ...marksAt(trace, step)].filter(Boolean).map(({ name }) => name).join(", ")}`;
  const read = (step) => show(readout, step == null ? "Click the ribbon to go to a step. Keys: j and k by steps, n and p by runs; the buttons name the others."
    : [h("b", describe(step)), " ", trace.steps[step].text]);
  let drawing, inView = [0, -1];

  function update(...range) {
    const step = chosen(), span = (first, stop) => ({ x: drawing.xOf(first), width: Math.max(drawing.xOf(stop) - drawing.xOf(first), 2) });
    if (range.length) inView = range;
    fill(view, { ...span(inView[0], inView[1] + 1), y: drawing.bottom + 1, opacity: inView[1] >= 0 ? 0.2 : 0 }, []);
    fill(cursor, { ...span(step ?? 0, (step ?? 0) + 1), y: drawing.top - 1, height: drawing.bottom - drawing.top + 2, opacity: Number(step != null) }, []);
    fill(slider, { "aria-valuenow": step ?? 0, "aria-valuetext": describe(step ?? 0) }, []);
    read(step);
  }

  // To the next of `steps`, or with `back` to the one before. It goes round at the ends.
  function jump(steps, back) {
    const from = chosen() ?? -1, step = back ? steps.findLast((at) => at < from) ?? steps.at(-1) : steps.find((at) => at > from) ?? steps[0];
    if (step != null) choose(step);
  }

  const slider = h("div.ribbon", {
    role: "slider", tabindex: 0, "aria-label": `Ribbon of moves: ${describeRibbon(trace)}`, "aria-valuemin": 0, "aria-valuemax": trace.length - 1,
    onclick: (event) => choose(drawing.stepAt(event)), onpointermove: (event) => read(drawing.stepAt(event)), onpointerleave: () => read(chosen()),
    onkeydown: (event) => {
      const from = chosen() ?? -1, step = { ArrowRight: from + 1, ArrowLeft: from - 1, Home: 0, End: trace.length - 1 }[event.key];
      if (step === undefined) return;
      event.preventDefault();
      if (trace.steps[step]) choose(step, null, false);
    },
  });
  const strip = fitted((width) => {
    drawing = fill(drawRibbon(trace, width, { lanes: address().query.has("lanes") }), null, [view, cursor]);
    update();
    return drawing;
  });
  slider.append(strip);

  const button = (content, steps, key, total) => {
    const hasKey = key && !viewKeys.has(key);
    if (hasKey) viewKeys.set(key.toUpperCase(), () => jump(steps, true)).set(key, () => jump(steps));
    return h("button", { type: "button", disabled: !steps.length, title: `Go to the next${hasKey ? ` (${key})` : ""}; with Shift, back`, onclick: (event) => jump(steps, event.shiftKey) },
      content, " ", h("small", total), hasKey && h("kbd", key));
  };
  viewKeys.set("n", () => jump(starts.map(({ start }) => start))).set("p", () => jump(starts.map(({ start }) => start), true));
  const places = landmarks(trace).map(({ step, name, key }) => button(name, [step], key, key === "s" ? "" : `step ${step}`));
  if (ribbon.flips.length) places.push(button(markBadge(FLIP), ribbon.flips, "f", ribbon.flips.length));
  if (ribbon.turns.length) places.unshift(button("new turn", ribbon.turns, "t", ribbon.turns.length));
  if (ribbon.unfamiliar.length) places.unshift(button(moveBadge(UNFAMILIAR), ribbon.unfamiliar, "u", ribbon.unfamiliar.length));
  if (ribbon.calls.length) places.unshift(button(moveBadge(TOOL_CALL), ribbon.calls, "c", ribbon.calls.length));
  const markButtons = marksIn(trace).map((mark) =>
    button(markBadge(mark), mark.steps, mark.steps.length > 0 && mark.name[0].toLowerCase(), mark.steps.length));
  const panel = h("div.sticky", slider, h("div.legend",
    legend.moves.map((move, at) => button(moveBadge(move), starts.filter((run) => run.move === at).map(({ start }) => start), null, ribbon.moves.filter((other) => other === at).length))),
  h("div.legend", places, markButtons), readout);
  const save = () => saveSvg(`The moves of trace ${trace.id}`, RIBBON_COUNTS, withLegend(drawing.cloneNode(true), ribbonLegend([trace])));
  return Object.assign(panel, { update, redraw: strip.redraw, save });
}

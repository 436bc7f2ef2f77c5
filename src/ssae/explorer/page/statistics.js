// The mix, timing and order of moves. The tables are those of `ssae stats`.

const MOST_GROUPS = 13;

// The parts of a trace that a share can be of, each with what it counts. Comparisons count the first.
const PARTS = new Map([
  ["all steps", "all steps"],
  ["thinking", "the thinking steps of finished traces"],
  ["write-up", "the steps after the thinking, in finished traces"],
  ["before the answer", "the thinking steps up to the answer's first appearance"],
  ["after the answer", "the thinking steps after the answer's first appearance"],
  ["before a call", "the steps just before a tool call"],
  ["after a result", "the first steps after a tool's result"],
]);

const estimateCells = (name, found) => [[name, found?.value], [`${name}_low`, found?.low], [`${name}_high`, found?.high]];

// Rows of a table of statistics for the CSV, with three columns for each estimate.
const statisticsCsv = (rows) => () => {
  const isEstimate = (name) => rows.some((row) => row[name]?.value !== undefined);
  const cells = ([name, value]) => (isEstimate(name) ? estimateCells(name, value) : name === "fields" ? [] : [[name, value]]);
  return recordRows(rows, (row) => Object.entries(row).flatMap(cells));
};

// A share of a bar, named where there is room.
function segment(move, x, y, width, height, share) {
  const text = width > LETTER_WIDTH * (move.name.length + 5) ? `${move.name} ${percent(share, 0)}` : move.letter;
  return [
    svg("rect", { x, y, width, height, fill: move.colour, "shape-rendering": "crispEdges" }, svg("title", {}, `${move.name}: ${percent(share)}`)),
    width >= 9 && height >= 11 && label(x + width / 2, y + height / 2 + 4, text, "middle", { fill: DARK_INK, "pointer-events": "none" })];
}

const moveLegend = () => ({ moves: data.legend.moves, marks: [] });
const byField = ({ by }) => (by ? ` by ${by}` : "");

function mixPlot(title, part, groups, shareOf) {
  const pitch = 48, axis = pitch * groups.length + 8;
  const bar = ({ group, title: name }, y, width) => {
    let x = 0;
    return [label(0, y + 12, name, "start", { "font-size": 13 }), data.legend.moves.map((move) => {
      const share = shareOf(group, move.name)?.steps.value ?? 0, left = x;
      x += share * width;
      return segment(move, left, y + 17, share * width, 24, share);
    })];
  };
  return plot(title, `Each move's share of ${PARTS.get(part)}.`, (width) => withLegend(canvas(width, axis + 6,
    groups.map((group, at) => bar(group, pitch * at, width)),
    label(0, axis, "0%"), label(width / 2, axis, "50%", "middle"), label(width, axis, "100%", "end")), moveLegend()));
}

function timingPlot(groups, statistics) {
  const [height, pitch, left] = [150, 204, 34];
  const column = (group, tenth, width) => {
    let y = 20 + height;
    return data.legend.moves.map((move) => {
      const share = statistics.timing.find((row) => row.group === group && row.name === move.name && row.tenth === tenth)?.steps.value ?? 0;
      y -= share * height;
      return segment(move, left + tenth * width, y, width - 2, share * height, share);
    });
  };
  const panel = ({ group, title }, width) => [
    label(left, 12, shortened(title, Math.floor((width - left) / 7.5)), "start", { "font-size": 13 }),
    label(left - 4, 28, "100%", "end"), label(left - 4, height + 20, "0%", "end"),
    label(left, height + 34, "start"), label((left + width) / 2, height + 34, "tenth of the thinking", "middle"), label(width, height + 34, "end", "end"),
    Array.from({ length: 10 }, (_, tenth) => column(group, tenth, (width - left) / 10))];
  return plot(`When each move comes${byField(statistics)}`, "Each move's share of the steps in each tenth of the thinking of finished traces.", (width) => {
    const across = Math.min(groups.length, Math.max(Math.floor(width / 270), 1)), size = Math.min((width + 24) / across - 24, 560);
    const place = (at) => `translate(${(at % across) * (size + 24)} ${Math.floor(at / across) * pitch})`;
    const panels = groups.map((group, at) => svg("g", { transform: place(at) }, panel(group, size)));
    return withLegend(canvas(width, pitch * Math.ceil(groups.length / across) - 12, panels), moveLegend());
  });
}

function transitionTable({ group, title }, transitions) {
  const rows = transitions.filter((row) => row.group === group), { moves } = data.legend;
  const cell = (from, to) => {
    const found = rows.find((row) => row.move === from.name && row.next === to.name);
    if (!found?.count) return null;
    const about = `${from.name}, then ${to.name}: ${plainText(estimate(found.share, 0, percent))}, ${count(found.count)} times`;
    return h("span.shaded", { style: `--strength: ${found.share.value}`, title: about }, fixed(100 * found.share.value, 0));
  };
  return h("div.matrix", h("h3", title), table(`transitions in ${title}`, ["From, to|left", ...moves.map(({ letter }) => `${letter}|`)],
    moves.map((from) => [moveBadge(from), ...moves.map((to) => cell(from, to))]), { csv: statisticsCsv(rows) }));
}

const auditNote = (row) => row?.uncorrected != null && h("small.audited", { title: "It is corrected for the classifier's mistakes." }, " audited");

function mixSection(statistics, groups, query, fieldMenu) {
  const parts = [...PARTS.keys()].filter((part) => statistics.shares.some((row) => row.part === part && row.count));
  if (!parts.length) return h("p.soft", "No step has a move.");
  const part = parts.includes(query.get("part")) ? query.get("part") : parts[0], shares = statistics.shares.filter((row) => row.part === part);
  const shareOf = (group, name) => shares.find((row) => row.group === group && row.name === name);
  const title = `The mix of moves${byField(statistics)}: ${part}`;
  const cell = (found) => [estimate(found?.steps, undefined, percent), auditNote(found)];
  const rows = () => [...data.legend.moves, ...data.legend.marks].map((entry) =>
    [definedBadge(entry), ...groups.map(({ group }) => cell(shareOf(group, entry.name)))]);
  return [
    h("div.controls", fieldMenu, parts.length > 1 && viewMenu("Count", "part", parts, part)), mixPlot(title, part, groups, shareOf),
    foldout("mix", "The same as a table, with marks, meanings and intervals", () =>
      table(title, [`Share of ${PARTS.get(part)}|left title`, ...groups.map((group) => `${group.title}|group`)], rows(), { csv: statisticsCsv(shares) })),
    h("p.soft", h("small", notesOf(statistics))),
  ];
}

function statisticsSections(query) {
  const offered = data.statistics.filter(({ traces }) => traces.length <= MOST_GROUPS), { by } = comparisonChoice(query);
  const statistics = offered.find((found) => found.by === by) ?? offered[0], named = (title) => title + byField(statistics);
  const groups = statistics.traces.map(({ group }) => ({ group, title: statistics.by ? sideName(statistics, { name: group }) : "all traces" }));
  const titleOf = (row) => groups.find(({ group }) => group === row.group).title;
  const share = (found) => estimate(found, 0, percent), whole = (found) => estimate(found, 0);
  const answerRow = (row) => [
    titleOf(row), `${count(row.found)} of ${count(row.traces)}`, share(row.place), whole(row.steps_after), whole(row.tokens_after), share(row.share_after)];
  const traceRow = (row) => [
    titleOf(row), count(row.traces), whole(row.thinking_tokens), whole(row.write_up_tokens), share(row.correct),
    count(row.cut_off), count(row.looping), count(row.unfamiliar)];
  return [
    h("h2", "The mix of moves"),
    mixSection(statistics, groups, query,
      offered.length > 1 && viewMenu("Divide the traces by", "by", offered.map((found) => found.by ?? NO_FIELD), statistics.by ?? NO_FIELD, { pair: null })),
    h("h2", "Thinking after the answer"),
    h("p", "Where the final answer first appears in finished traces, and how much thinking follows. Places and shares count tokens. ",
      link(url("traces", { sort: "most steps after the answer" }), "See the traces"), "."),
    !statistics.answers.length ? h("p.soft", "It was found in no finished trace.") : table(named("thinking after the answer"),
      ["|left", "Found in traces", "Its mean place", "Steps after it", "Tokens after it|optional", "Share of all thinking after it"],
      statistics.answers.map(answerRow), { wide: true, csv: statisticsCsv(statistics.answers) }),
    h("h2", "When each move comes"), timingPlot(groups, statistics),
    foldout("timing", "The same as a table", () => table(named("when each move comes"), ["|left", "Move or mark|left", "Tenth", "Share of its steps"],
      statistics.timing.map((row) => [titleOf(row), row.name, row.tenth + 1, estimate(row.steps, 1, percent)]), { csv: statisticsCsv(statistics.timing) })),
    h("h2", "Which move follows which"), h("p", "Each row says, in per cent, what comes after that move, in thinking that does not loop."),
    h("div.columns", groups.map((group) => transitionTable(group, statistics.transitions))),
    h("h2", "The traces"), h("p", "Tokens are means over finished traces. Right answers are a share of the traces whose answer could be judged."),
    table(named("lengths and outcomes"),
      ["|left", "Traces", "Thinking tokens", "Write-up tokens|optional", "Right answers", "Cut off|optional", "Loop|optional", "Unfamiliar steps|optional"],
      statistics.traces.map(traceRow), { wide: true, csv: statisticsCsv(statistics.traces) }),
  ];
}

// What the overview leads with, if the store has moves. The tables are those of `ssae stats`.

const TOP_BEHAVIOURS = 6;

const estimateCells = (name, found) => [[name, found?.value], [`${name}_low`, found?.low], [`${name}_high`, found?.high]];

// Rows of a table of statistics for the CSV, with three columns for each estimate.
const statisticsCsv = (rows) => () => {
  const isEstimate = (name) => rows.some((row) => row[name]?.value !== undefined);
  return recordRows(rows, (row) => Object.entries(row).flatMap(([name, value]) => (isEstimate(name) ? estimateCells(name, value) : [[name, value]])));
};

// A share of a bar, named where there is room.
const segment = (move, x, y, width, height, share) => [
  svg("rect", { x, y, width, height, fill: move.colour, "shape-rendering": "crispEdges" }, svg("title", {}, `${move.name}: ${percent(share)}`)),
  width >= 9 && height >= 11 && label(x + width / 2, y + height / 2 + 4,
    width > LETTER_WIDTH * (move.name.length + 5) ? `${move.name} ${percent(share, 0)}` : move.letter, "middle", { fill: DARK_INK, "pointer-events": "none" })];

const moveLegend = () => ({ moves: data.legend.moves, marks: [] });

function mixPlot(groups, shareOf) {
  return plot("mix", "Each move's share of the steps", (width) => withLegend(canvas(width, 48 * groups.length - 4, groups.map(({ group, title }, at) => {
    let x = 0;
    return [label(0, 48 * at + 12, title, "start", { "font-size": 13 }), data.legend.moves.map((move) => {
      const share = shareOf(group, move.name)?.steps.value ?? 0;
      return segment(move, (x += share * width) - share * width, 48 * at + 17, share * width, 24, share);
    })];
  })), moveLegend()));
}

function timingPlot(groups, timing) {
  const [height, pitch] = [150, 200];
  return plot("timing", "Each move's share of the steps in each tenth of a trace", (width) => {
    const across = Math.min(groups.length, Math.max(Math.floor(width / 260), 1)), panel = Math.min((width + 24) / across - 24, 560), bar = panel / 10;
    return withLegend(canvas(width, pitch * Math.ceil(groups.length / across) - 12, groups.map(({ group, title }, at) =>
      svg("g", { transform: `translate(${(at % across) * (panel + 24)} ${Math.floor(at / across) * pitch})` },
        label(0, 12, shortened(title, Math.floor(panel / 7.5)), "start", { "font-size": 13 }), label(0, height + 32, "start"), label(panel, height + 32, "end", "end"),
        Array.from({ length: 10 }, (_, tenth) => {
          let y = 18;
          return data.legend.moves.map((move) => {
            const share = timing.find((row) => row.group === group && row.name === move.name && row.tenth === tenth)?.steps?.value ?? 0;
            return segment(move, tenth * bar, (y += share * height) - share * height, bar - 2, share * height, share);
          });
        })))), moveLegend());
  });
}

function transitionTable({ group, title }, transitions) {
  const rows = transitions.filter((row) => row.group === group), { moves } = data.legend;
  const cell = (from, to) => {
    const found = rows.find((row) => row.move === from.name && row.next === to.name);
    return found?.count > 0 && h("span.shaded", { style: `--strength: ${found.share.value}`, title: `${from.name}, then ${to.name}: ${plainText(estimate(found.share, 0, percent))}, ${count(found.count)} times` },
      fixed(100 * found.share.value, 0));
  };
  return h("div.matrix", h("h3", title), table(["From, to|left", ...moves.map(({ letter }) => `${letter}|`)],
    moves.map((from) => [moveBadge(from), ...moves.map((to) => cell(from, to))]), { csv: statisticsCsv(rows) }));
}

function differenceSection(comparison) {
  const found = comparison.moves.filter(({ significant }) => significant), [a, b] = [comparison.a, comparison.b].map((side) => sideName(comparison, side));
  const behaviours = comparison.differences.filter((row) => row.significant && isBehaviour(row.feature));
  const more = (name, sign) => {
    const names = found.filter((row) => sign * row.difference > 0).map((row) => row.label);
    return names.length > 0 && ["More common in ", h("b", name), `: ${new Intl.ListFormat("en-GB").format(names)}. `];
  };
  return [
    h("h2", `What differs between ${a} and ${b}`),
    h("p", found.length ? [more(a, 1), more(b, -1)] : "No move and no mark differs beyond chance. ",
      h("span.soft", `${count(comparison.a.traces)} traces against ${count(comparison.b.traces)}, with ${count(comparison.shared_questions)} questions in common.`)),
    differenceTable(comparison, comparison.moves), differenceNote(comparison),
    behaviours.length > 0 && [h("h3", "The behaviours that differ most"), differenceTable(comparison, behaviours.slice(0, TOP_BEHAVIOURS))],
    h("p", link(url("compare", placeOf(comparison)), comparison.discoveries > 1 ? `All ${count(comparison.discoveries)} features that differ` : "The same for the features")),
  ];
}

function findingsSections(query) {
  const comparison = chosenComparison(query);
  const statistics = data.statistics.find(({ by }) => by === comparison?.by) ?? data.statistics[0];
  const groups = statistics.traces.map(({ group }) => ({ group, title: statistics.by ? sideName(statistics, { name: group }) : "all traces" }));
  const titleOf = (row) => groups.find(({ group }) => group === row.group).title;
  const parts = ["thinking", "write-up", "before the answer", "after the answer"].filter((part) => statistics.shares.some((row) => row.part === part && row.count));
  const part = parts.includes(query.get("part")) ? query.get("part") : parts[0], shares = statistics.shares.filter((row) => row.part === part);
  const shareOf = (group, name) => shares.find((row) => row.group === group && row.name === name);
  const share = (found) => estimate(found, 0, percent), whole = (found) => estimate(found, 0);
  const { moves, marks } = data.legend, byGroup = groups.map(({ title }) => `${title}|`);
  return [
    comparisonMenus(comparison, [NO_FIELD]), comparison && differenceSection(comparison),
    h("h2", "The mix of moves"), parts.length > 1 && h("div.controls", viewMenu("In the steps of", "part", parts, part)), mixPlot(groups, shareOf),
    foldout("mix", "The same as a table, with marks and intervals", () => table(["Share of steps|left", ...byGroup],
      [...moves, ...marks].map((entry) => [(entry.shape ? markBadge : moveBadge)(entry), ...groups.map(({ group }) => estimate(shareOf(group, entry.name)?.steps, 1, percent))]),
      { csv: statisticsCsv(shares) })),
    h("h2", "Thinking after the answer"),
    h("p", "Where the final answer first appears, and how much thinking follows. ", link(url("traces", { sort: "most steps after the answer" }), "See the traces"), "."),
    !statistics.answers.length ? h("p.soft", "It was found in no finished trace.") : table(["|left", "Answer found in", "Its place in the thinking", "Steps after it", "Tokens after it|optional", "Share of thinking after it"], statistics.answers.map((row) =>
      [titleOf(row), `${count(row.found)} of ${count(row.traces)}`, share(row.place), whole(row.steps_after), whole(row.tokens_after), share(row.share_after)]),
    { wide: true, csv: statisticsCsv(statistics.answers) }),
    h("h2", "When each move comes"), h("p", "The mix of moves in each tenth of the thinking."), timingPlot(groups, statistics.timing),
    foldout("timing", "The same as a table", () => table(["|left", "Move|left", "Tenth", "Share of steps"],
      statistics.timing.map((row) => [titleOf(row), row.name, row.tenth + 1, estimate(row.steps, 1, percent)]), { csv: statisticsCsv(statistics.timing) })),
    h("h2", "Which move follows which"), h("p", "Each row says, in per cent, what comes after that move."),
    h("div.columns", groups.map((group) => transitionTable(group, statistics.transitions))),
    h("h2", "The traces"),
    table(["|left", "Traces", "Thinking tokens each", "Write-up tokens|optional", "Right", "Cut off|optional", "Loop|optional"], statistics.traces.map((row) =>
      [titleOf(row), count(row.traces), whole(row.thinking_tokens), whole(row.write_up_tokens), share(row.correct), count(row.cut_off), count(row.looping)]),
    { wide: true, csv: statisticsCsv(statistics.traces) }),
  ];
}

// One question's ribbons, as a way into the traces.
function firstRibbons() {
  const first = data.traces.find((trace) => trace.steps && samplesOf(trace).length > 1) ?? data.traces[0], samples = samplesOf(first).slice(0, 3);
  return [h("p.soft", "Each step makes a move. For instance: ", link(url(`question/${first.number}`), shortened(first.question, 130))),
    plot("ribbons", "The ribbons of one question's traces", (width) => stackedRibbons(samples, width))];
}

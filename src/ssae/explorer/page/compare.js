// The moves and features that separate two sets of traces, and steps from each side.

const pairName = ({ a, b }) => `${a.name} against ${b.name}`;
const NO_FIELD = "nothing", EXAMPLES_A_SIDE = 6;

// The comparison that the URL asks for, or else the first.
function chosenComparison(query) {
  const ofField = data.comparisons.filter(({ by }) => by === (query.get("by") ?? data.comparisons[0]?.by));
  return ofField.find((found) => pairName(found) === query.get("pair")) ?? ofField[0];
}

// A menu after whose change the view is made again.
const viewMenu = (title, name, values, chosen, cleared = {}) => menu(title, name, values, chosen, async ({ target }) => {
  remember({ [name]: target.value, ...cleared });
  await route();
  document.querySelector(`select[name=${name}]`)?.focus({ preventScroll: true });
});

function comparisonMenus(comparison, others = []) {
  const fields = [...new Set(data.comparisons.map(({ by }) => by)), ...others], pairs = data.comparisons.filter(({ by }) => by === comparison?.by);
  return fields.length > 1 && h("div.controls", viewMenu("Compare by", "by", fields, comparison?.by ?? NO_FIELD, { pair: null, group: null }),
    pairs.length > 1 && viewMenu("Groups", "pair", pairs.map(pairName), pairName(comparison)));
}

const placeOf = (comparison) => ({ by: comparison.by, pair: pairName(comparison) });
const sideName = ({ by }, { name }) => (by === "correct" && { true: "right", false: "wrong" }[name]) || (/^(true|false|[\d.]+)$/.test(name) ? `${by} ${name}` : name);
const rowKey = (row) => (row.feature == null ? `${row.group}:${row.label}` : `feature:${row.feature}`);
const rowTitle = (row) => (row.feature == null ? row.label : featureName(row.feature, row.label));
const points = (value, digits = 1) => signed(100 * value, digits);

function rowName(row) {
  if (row.feature != null) return [featureLink(row.feature, row.label), labelNote(row)];
  const named = (entries) => entries.find(({ name }) => name === row.label);
  return row.group === "move" ? moveBadge(named(data.legend.moves)) : markBadge(named(data.legend.marks));
}

// A difference and its interval around a line for zero. `reach` is the difference at either edge.
function whisker({ difference, interval, significant }, reach) {
  const x = (value) => 60 + 56 * Math.max(-1, Math.min(value / reach, 1)), [low, high] = interval ?? [difference, difference];
  return svg("svg", { class: "whisker", width: 120, height: 14, stroke: "currentColor", "aria-hidden": true },
    svg("path", { d: "M60 0V14", opacity: 0.35 }), svg("path", { d: `M${x(low)} 7H${x(high)}`, "stroke-width": 1.5 }),
    svg("circle", { cx: x(difference), cy: 7, r: 3.5, fill: significant ? "currentColor" : "var(--ground)" }));
}

const atEqualLength = ({ significant, length_matched: matched }) => significant && (!matched ? "cannot tell" : matched.survives ? "holds" : "not shown");

// What `table` and `browser` need to list some of a comparison's `rows`.
function differenceColumns(comparison, rows) {
  const reach = Math.max(0.01, ...rows.flatMap((row) => row.interval ?? row.difference).map(Math.abs));
  const [a, b] = [comparison.a, comparison.b].map((side) => sideName(comparison, side));
  const examplesLink = (row) =>
    h("a", { href: url(`examples/${encodeURIComponent(rowKey(row))}`, placeOf(comparison)), "aria-label": `Examples of ${rowTitle(row)}` }, "examples");
  return {
    columns: ["|left title", `${a}|group`, `${b}|group`, "Difference, points", "|optional", "Effect|optional", "q|optional", "At equal length|optional group", "|optional"],
    row: (row) => Object.assign([[rowName(row), h("small.narrow", examplesLink(row))], percent(row.rate_a), percent(row.rate_b),
      [points(row.difference), row.interval && h("small.interval", ` ${row.interval.map((end) => points(end)).join(" to ")}`)], whisker(row, reach),
      signed(row.effect_size), row.q < 0.001 ? "< 0.001" : fixed(row.q, 3), atEqualLength(row),
      examplesLink(row)],
    { leading: row.significant && row.feature == null }),
    record: (row) => [["kind", row.group], ["feature", row.feature], ["name", row.label], [`rate in ${a}`, row.rate_a], [`rate in ${b}`, row.rate_b],
      ["difference", row.difference], ["low", row.interval?.[0]], ["high", row.interval?.[1]], ["effect_size", row.effect_size], ["p", row.p], ["q", row.q],
      ["significant", String(row.significant)], ["at_equal_length", atEqualLength(row)]],
  };
}

function differenceTable(comparison, rows) {
  const { columns, row, record } = differenceColumns(comparison, rows);
  return rows.length > 0 && table(columns, rows.map(row), { wide: true, csv: () => recordRows(rows, record) });
}

const differenceNote = (comparison) => h("p.soft", h("small",
  `Shares of steps. A filled dot is a discovery, at a false discovery rate of ${comparison.fdr}; the 95% intervals are over questions. Effect is Cohen's h, `,
  "where 0.2 is small and 0.8 large. “At equal length” says whether a discovery is still there among traces of like length."));

function compareView(_, query) {
  const comparison = chosenComparison(query);
  if (!comparison) {
    return [h("h1", "Comparison"), h("p", "This page has no such comparison, or too few right and wrong traces for one. To divide the traces by a field of the data, ",
      "such as the model that wrote each, give ", code("--by FIELD"), " to ", code("ssae report"), " or ", code("ssae serve"), ".")];
  }
  const set = (side) => [shortened(sideName(comparison, side), 40), `${comparison.by} is ${side.name}`, `${count(side.traces)} traces, ${count(side.steps)} steps, ${count(side.questions)} questions`];
  const [a, b] = [comparison.a, comparison.b].map((side) => sideName(comparison, side)), isLater = (row) => (isBehaviour(row.feature) ? 0 : 10);
  return [
    h("h1", "Comparison"), comparisonMenus(comparison),
    tiles(set(comparison.a), set(comparison.b),
      [count(comparison.discoveries), `of ${count(comparison.tested ?? comparison.differences.length)} features differ`, `at a false discovery rate of ${comparison.fdr}`]),
    differenceNote(comparison), comparison.moves.length > 0 && [h("h2", "Moves and marks"), differenceTable(comparison, comparison.moves), h("h2", "Features")],
    h("p", "Longer steps have more content features, so a set with longer steps gains on many at once.",
      comparison.tested && [" Of the content features, only the discoveries are here; ", code(`--by ${comparison.by}`), " keeps them all."]),
    browser({
      items: comparison.differences, noun: "features", matches: (row, word) => rowTitle(row).toLowerCase().includes(word),
      choices: {
        kind: ["Show", options({
          "those that differ": (row) => row.significant, "more in A": (row) => row.significant && row.difference > 0,
          "more in B": (row) => row.significant && row.difference < 0, all: () => true,
        }), (kind) => ({ "more in A": `more in ${a}`, "more in B": `more in ${b}` })[kind] ?? kind],
        sort: ["Sort by", options({ effect: (row) => isLater(row) - Math.abs(row.effect_size), q: (row) => row.q })],
      },
      ...differenceColumns(comparison, comparison.differences),
    }),
  ];
}

function examplesView(argument, query) {
  const comparison = chosenComparison(query), key = decodeURIComponent(argument);
  const row = [...(comparison?.moves ?? []), ...(comparison?.differences ?? [])].find((found) => rowKey(found) === key);
  if (!row) return missing("This page has no such comparison.");
  const search = row.feature == null ? { [row.group]: row.label } : { feature: row.feature };
  const strength = (item) => (row.feature != null ? valueOf(item, row.feature)
    : Number((row.group === "move" ? [moveAt(item.trace, item.at)] : marksAt(item.trace, item.at)).some((entry) => entry?.name === row.label)));
  const column = (side, rate, examples) => {
    const isRest = side === comparison.b && side.name === "the rest", field = `${comparison.by} is ${isRest ? `not ${comparison.a.name}` : side.name}`;
    const isOfSide = (value) => value != null && (isRest ? value !== comparison.a.name : value === side.name);
    const held = ({ trace, step }) => data.byNumber.get(trace)?.steps && { trace: data.byNumber.get(trace), step: data.byNumber.get(trace).steps[step], at: step };
    const shown = examples.map((found) => (held(found) ? stepInContext(held(found), row.feature) : [rich(found.text), " ", h("small", traceLink(found.trace, found.trace_id, found.step))]));
    // A comparison brings few examples, and none for most features. The page's own steps add some, each from another trace.
    const seen = new Set(examples.map(({ trace }) => trace)), found = allSteps().filter((item) => strength(item) > 0 && isOfSide(fieldOf(item.trace, comparison.by)));
    for (const item of found.sort((x, y) => strength(y) - strength(x))) {
      if (shown.length < EXAMPLES_A_SIDE && !seen.has(item.trace.number)) shown.push(stepInContext(item, row.feature));
      seen.add(item.trace.number);
    }
    return h("section.side", h("h2", sideName(comparison, side), h("small", ` ${percent(rate)} of steps`)),
      shown.length ? shown.map((step) => h("div.found", step)) : h("p.soft", rate ? "This page holds none of its steps." : "No step has it."),
      shown.length > 0 && fieldChoice(String)[1].has(field) && h("p", link(url("steps", { ...search, field }), "More such steps")));
  };
  return [
    h("h1", rowTitle(row), h("span.soft", ` by ${comparison.by}`)), differenceTable(comparison, [row]),
    h("div.columns", column(comparison.a, row.rate_a, row.examples_a), column(comparison.b, row.rate_b, row.examples_b)),
  ];
}

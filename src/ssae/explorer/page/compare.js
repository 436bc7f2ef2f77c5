// The moves and features that separate two sets of traces, and steps from each side.

const NO_FIELD = "nothing", EXAMPLES_A_SIDE = 6, NEAREST_FEATURES = 10;

const pairName = ({ a, b }) => `${a.name} against ${b.name}`;
const pairTitle = (comparison) => `${sideName(comparison, comparison.a)} against ${sideName(comparison, comparison.b)}`;
const placeOf = (comparison) => ({ by: comparison.by, pair: pairName(comparison) });

function sideName({ by }, { name }) {
  if (by === "correct" && ["true", "false"].includes(name)) return name === "true" ? "right answers" : "wrong answers";
  return /^(true|false|[\d.]+)$/.test(name) ? `${by} ${name}` : name;
}

const isRest = (comparison, side) => side === comparison.b && side.name === "the rest";
const sideField = (comparison, side) => `${comparison.by} is ${isRest(comparison, side) ? `not ${comparison.a.name}` : side.name}`;

// The field and the groups that the reader last chose, on any page.
let lastChoice = null;

function comparisonChoice(query) {
  if (query.has("by")) {
    const by = query.get("by");
    lastChoice = { by, pair: query.get("pair") ?? (by === lastChoice?.by ? lastChoice.pair : null) };
  }
  return lastChoice ?? { by: data.comparisons[0]?.by };
}

function chosenComparison(query) {
  const { by, pair } = comparisonChoice(query), ofField = data.comparisons.filter((found) => by === NO_FIELD || found.by === by);
  return ofField.find((found) => pairName(found) === pair) ?? ofField[0];
}

// A menu after whose change the view is made again.
const viewMenu = (title, name, values, chosen, cleared = {}) => menu(title, name, values, chosen, async ({ target }) => {
  remember({ [name]: target.value, ...cleared });
  await route();
  document.querySelector(`select[name=${name}]`)?.focus({ preventScroll: true });
});

function comparisonMenus(comparison) {
  const fields = [...new Set(data.comparisons.map(({ by }) => by))], pairs = data.comparisons.filter(({ by }) => by === comparison.by);
  return h("div.controls",
    fields.length > 1 && viewMenu("Compare by", "by", fields, comparison.by, { pair: null }),
    pairs.length > 1 && viewMenu("Groups", "pair", pairs.map(pairName), pairName(comparison), { by: comparison.by }));
}

const rowKey = (row) => (row.feature == null ? `${row.group}:${row.label}` : `feature:${row.feature}`);
const rowTitle = (row) => (row.feature == null ? row.label : featureName(row.feature));
const rowIdentity = (row) => [["kind", row.group], ["feature", row.feature], ["name", row.feature == null ? row.label : data.features[row.feature].label]];
const points = (value) => signed(100 * value, digitsFor(value));
const qText = (q) => (q < 0.001 ? "< 0.001" : fixed(q, 3));

// What an analysis says of its own rates: whether an audit corrects them, and whether many steps are left out.
const notesOf = (result) => result && sentence(result.notes.join(" "), (_, text) => text);

function qMeaning(standsAlone = false) {
  const among = standsAlone ? "among the tests of this comparison"
    : `among all ${count(data.tests)} tests of this report, so it can be higher than in one run of ssae compare or ssae stats`;
  return `q is the lowest false discovery rate at which a difference counts, ${among}. Of those up to 0.05, one in twenty at most is expected to be chance.`;
}

function rowName(row) {
  if (row.feature == null) return [definedBadge(entryNamed(row.label)), auditNote(row)];
  const feature = data.features[row.feature];
  return [featureLink(row.feature), labelNote(feature), row.same_as != null && h("small", ` the same steps as ${row.same_as}`),
    isOfWholeSteps(row.feature) && h("small.meaning", "“", glimpse(feature), "”")];
}

const examplesLink = (comparison, row) =>
  h("a", { href: url(`examples/${encodeURIComponent(rowKey(row))}`, placeOf(comparison)), "aria-label": `Examples of ${rowTitle(row)}` }, "examples");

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
  const interval = (row) => row.interval && h("small.interval", ` ${row.interval.map((end) => points(end)).join(" to ")}`);
  return {
    columns: ["Share of all steps|left title", `${a}|group`, `${b}|group`, "Difference, points", "|optional", "Effect|optional", "q|optional",
      "At equal length|optional group", "|optional"],
    row: (row) => Object.assign([
      [rowName(row), h("small.narrow", examplesLink(comparison, row))], percent(row.rate_a), percent(row.rate_b), [points(row.difference), interval(row)],
      whisker(row, reach), signed(row.effect_size), qText(row.q), atEqualLength(row), examplesLink(comparison, row),
    ], { leading: row.significant && row.feature == null }),
    record: (row) => [
      ...rowIdentity(row), [`rate in ${a}`, row.rate_a], [`rate in ${b}`, row.rate_b], ["difference", row.difference],
      ["low", row.interval?.[0]], ["high", row.interval?.[1]], ["effect_size", row.effect_size], ["p", row.p], ["q", row.q],
      ["significant", String(row.significant)], ["at_equal_length", atEqualLength(row)], ["audited", String(row.uncorrected != null)]],
  };
}

function differenceTable(what, comparison, rows) {
  const { columns, row, record } = differenceColumns(comparison, rows);
  return rows.length > 0 && table(`${what} in ${pairTitle(comparison)}`, columns, rows.map(row), { wide: true, csv: () => recordRows(rows, record) });
}

const differenceNote = (comparison) => h("p.soft", h("small",
  qMeaning(comparison.asked), " Those have a filled dot. The 95% intervals are over questions. Effect is Cohen's h, where 0.2 is small and 0.8 large. ",
  "“At equal length” says whether a difference is still there among traces of like length. ", notesOf(comparison)));

function moveDifferences(comparison) {
  const found = comparison.moves.filter(({ significant }) => significant);
  const more = (side, sign) => {
    const names = found.filter((row) => sign * row.difference > 0).map((row) => row.label);
    return names.length > 0 && ["More common in ", h("b", sideName(comparison, side)), `: ${listOf(names)}. `];
  };
  return comparison.moves.length > 0 && [
    h("h2", "Moves and marks"),
    h("p", found.length ? [more(comparison.a, 1), more(comparison.b, -1)] : "No move and no mark differs beyond chance. The nearest come first."),
    differenceTable("moves and marks", comparison, comparison.moves)];
}

function featureDifferences(comparison) {
  const { differences } = comparison, [a, b] = [comparison.a, comparison.b].map((side) => sideName(comparison, side));
  if (!differences.length) return h("p", "No feature is active in enough traces to be tested.");
  const nearest = new Set(differences.filter((row) => !row.significant).sort((x, y) => x.p - y.p).slice(0, NEAREST_FEATURES));
  const discoveries = {
    "those that differ": (row) => row.significant,
    "more in A": (row) => row.significant && row.difference > 0,
    "more in B": (row) => row.significant && row.difference < 0,
  };
  const sorts = { effect: (row) => featureRank(row.feature) - Math.abs(row.effect_size), q: (row) => row.q + row.p / 1000 };
  return [
    h("p", comparison.discoveries ? "Concepts and behaviours come first, and words last. A set with longer steps gains on many words at once."
      : "No feature differs beyond chance. These came nearest, and may be chance; more questions would tell.",
    differences.length < comparison.tested && [" Most that do not differ are left out; ", code(`--by ${comparison.by}`), " keeps them all."]),
    browser({
      name: `features in ${pairTitle(comparison)}`, items: () => differences, noun: "features",
      matches: (row, word) => featureMatches(data.features[row.feature], word) || (row.same_as != null && `the same steps as ${row.same_as}`.includes(word)),
      choices: {
        kind: ["Show", options({ ...(comparison.discoveries && discoveries), "nearest to differing": (row) => nearest.has(row), all: () => true }),
          (kind) => ({ "more in A": `more in ${a}`, "more in B": `more in ${b}` })[kind] ?? kind],
        sort: ["Sort by", options(comparison.discoveries ? sorts : { q: sorts.q, effect: sorts.effect })],
      },
      ...differenceColumns(comparison, differences),
    })];
}

function compareView(_, query) {
  const comparison = chosenComparison(query);
  if (!comparison) {
    return [h("h1", "Comparison"), h("p", "This page has no such comparison, or too few right and wrong answers for one. To divide the traces by a field ",
      "of the data, such as the model that wrote each, give ", code("--by FIELD"), " to ", code("ssae report"), " or ", code("ssae serve"), "."),
    data.comparisons.length > 0 && comparisonsTable()];
  }
  const set = (side) => [sideName(comparison, side), sideField(comparison, side),
    [counted(side.traces, "trace"), counted(side.steps, "step"), counted(side.questions, "question"),
      ...(side.unfamiliar ? [`${counted(side.unfamiliar, "unfamiliar step")} left out`] : [])].join(", ")];
  return [
    h("h1", "Comparison"), comparisonMenus(comparison),
    tiles(set(comparison.a), set(comparison.b),
      [count(comparison.discoveries), `of ${count(comparison.tested)} features differ`, `at a false discovery rate of ${comparison.fdr}`]),
    differenceNote(comparison), moveDifferences(comparison), h("h2", "Features"), featureDifferences(comparison),
  ];
}

// A comparison brings few examples, and none for most features. The page's own steps add some, each from another trace.
function sideExamples(comparison, row, side, examples) {
  const isOfSide = (value) => value != null && (isRest(comparison, side) ? value !== comparison.a.name : value === side.name);
  const has = ({ trace, at }) => [moveAt(trace, at), ...marksAt(trace, at)].some((entry) => entry?.name === row.label);
  const strength = (item) => (row.feature == null ? Number(has(item)) : activationOf(item, row.feature));
  const shown = examples.map((found) => quotedStep(found, row.feature)), seen = new Set(examples.map(({ trace }) => trace));
  const found = stepsFor(row.feature).filter((item) => isOfSide(fieldOf(item.trace, comparison.by)) && strength(item) > 0);
  for (const item of found.sort((x, y) => strength(y) - strength(x))) {
    if (shown.length < EXAMPLES_A_SIDE && !seen.has(item.trace.number)) shown.push(stepInContext(item, row.feature));
    seen.add(item.trace.number);
  }
  return { shown, field: sideField(comparison, side) };
}

function examplesView(argument, query) {
  const comparison = chosenComparison(query), key = decodeURIComponent(argument);
  const row = [...(comparison?.moves ?? []), ...(comparison?.differences ?? [])].find((found) => rowKey(found) === key);
  if (!row) return missing("This page has no such comparison.");
  const search = row.feature == null ? { [row.group]: row.label } : { feature: row.feature };
  const column = (side, rate, examples) => {
    const { shown, field } = sideExamples(comparison, row, side, examples);
    return h("section.side", h("h2", sideName(comparison, side), h("small", ` ${percent(rate)} of all steps`)),
      shown.length ? shown.map((step) => h("div.found", step)) : h("p.soft", rate ? "This page holds none of its steps." : "No step has it."),
      shown.length > 0 && fieldChoice(String)[1].has(field) && h("p", link(url("steps", { ...search, field }), "More such steps")));
  };
  return [
    h("h1", rowTitle(row), h("span.soft", ` by ${comparison.by}`)), differenceTable(rowTitle(row), comparison, [row]), differenceNote(comparison),
    h("div.columns", column(comparison.a, row.rate_a, row.examples_a), column(comparison.b, row.rate_b, row.examples_b)),
  ];
}

// Steps wherever they are quoted, and the search for them. An item is {trace, step, at}.

const CONTEXT_LETTERS = 160;

const allSteps = () => (data.allSteps ??= data.traces.filter(({ number }) => !data.quotes[number])
  .flatMap((trace) => (trace.steps ?? []).map((step, at) => ({ trace, step, at }))));

// A step that the page holds, with its trace or only as a feature's example.
function itemAt(number, at) {
  const known = data.byNumber.get(number), quote = data.quotes[number];
  const trace = known?.steps ? known : quote && { number, fields: {}, ...quote, ...known, steps: quote.steps };
  return trace?.steps[at] && { trace, step: trace.steps[at], at };
}

// A feature's examples are [trace, step, activation], and for a word also where its token starts and ends.
const examplesOf = (feature) => [...feature.strongest, ...feature.typical_steps, ...feature.random];

function exampleAt({ trace, at }, number) {
  const feature = data.features[number];
  return feature && (feature.byTrace ??= Map.groupBy(examplesOf(feature), ([of]) => of)).get(trace.number)?.find(([, step]) => step === at);
}

// As in the store's figures, a step counts if it has text and, where there are moves, a move.
const isCounted = ({ trace, step, at }) => (trace.ribbon ? trace.ribbon.moves[at] >= 0 : step.text.trim() !== "");

function activationOf(item, feature) {
  if (feature == null || !isCounted(item)) return 0;
  return item.step.activations?.[item.step.features.indexOf(feature)] ?? exampleAt(item, feature)?.[2] ?? 0;
}

// The page's steps, with those of a feature's examples that are not among them.
function stepsFor(number) {
  const others = data.features[number] ? examplesOf(data.features[number]).filter(([trace]) => data.quotes[trace]) : [];
  return others.length ? [...allSteps(), ...others.map(([trace, step]) => itemAt(trace, step))] : allSteps();
}

// Where in a step's text the token lies that set a feature off.
function triggerSpan(item, feature) {
  const { tokens, triggers, features, text } = item.step, trigger = triggers?.[features.indexOf(feature)];
  if (trigger >= 0) {
    const offset = tokens.join("").indexOf(text), start = tokens.slice(0, trigger).join("").length - offset;
    return offset < 0 ? undefined : [start, start + tokens[trigger].length];
  }
  const span = exampleAt(item, feature)?.slice(3);
  // Python counts letters, where JavaScript counts some of them twice.
  return span?.length ? span.map((place) => [...text].slice(0, place).join("").length) : undefined;
}

const stepText = (item, feature) => textOf(item.step, { mark: triggerSpan(item, feature) });

// What was said just before a step.
function contextOf({ trace, step, at }) {
  const said = step.context?.at(-1);
  if (said) return `${SPEAKERS[said.role]}: ${shortened(said.text, CONTEXT_LETTERS)}`;
  return trace.steps[at - 1] && endOf(trace.steps[at - 1], CONTEXT_LETTERS);
}

function stepInContext(item, feature) {
  const context = contextOf(item), { trace, at } = item;
  return [context && h("div.context", context), h("div", stepText(item, feature), " ", h("small", traceLink(trace.number, trace.id, at, feature)))];
}

// A step that an analysis quotes, as {trace, trace_id, step, text}. The page need not hold it.
function quotedStep(found, feature) {
  const item = itemAt(found.trace, found.step);
  return item ? stepInContext(item, feature) : h("div", textOf(found), " ", h("small", traceLink(found.trace, found.trace_id, found.step)));
}

const hasMark = ({ trace, at }, mark) => Boolean(trace.ribbon?.marks[mark].includes(at));

function rowWords(item) {
  const { trace, step, at } = item, kinds = trace.ribbon ? [kindAt(trace, at), ...marksAt(trace, at)] : [];
  return [step.text, step.context?.at(-1).text ?? trace.steps[at - 1]?.text, `trace ${trace.id}`, ...kinds.map((kind) => kind?.name),
    ...rankedFeatures(step).slice(0, 2).map((place) => featureName(step.features[place]))].join(" ").toLowerCase();
}

function stepMatches(item, word, query) {
  const number = /^feature:(\d+)$/.exec(word)?.[1];
  if (number) return activationOf(item, Number(number)) > 0;
  return (query.get("in") === "the whole row" ? (item.words ??= rowWords(item)) : (item.lowered ??= item.step.text.toLowerCase())).includes(word);
}

// How far the list can show a feature, since most steps of a large store come without all their features.
function featureCoverage(number) {
  const feature = data.features[number];
  if (!feature) return null;
  const known = stepsFor(number).filter((item) => activationOf(item, number) > 0).length;
  return [". ", featureLink(number), ` is ${activeWord(feature)} in ${counted(feature.steps, "step")}`,
    known < feature.steps && `. This page has ${count(known)} of them, with the strongest ${feature.strongest.length}`, "."];
}

function stepsView(_, query) {
  const { moves, marks } = data.legend ?? { moves: [], marks: [] }, any = ["any", () => true];
  const chosen = (given = address().query) => {
    const typed = /\bfeature:(\d+)/.exec(given.get("q") ?? "");
    return numberIn(given, "feature") ?? (typed && Number(typed[1]));
  };
  // The menu offers the concepts and behaviours that have names, and any other feature that a link asks for.
  const features = data.features.filter(({ number, dead, label: name }) => (isOfWholeSteps(number) && name && !dead) || number === numberIn(query, "feature"));
  const hasUnfamiliar = data.traces.some(({ ribbon }) => ribbon?.unfamiliar.length);
  const kinds = [...moves, ...(hasUnfamiliar ? [UNFAMILIAR] : [])];
  return [
    h("h1", "Steps"),
    h("p", "Search finds words, ", code('"a whole phrase"'), ", and ", code("feature:7"), ". With a feature, the strongest steps come first."), leftOut(),
    browser({
      name: "steps", items: () => stepsFor(chosen()), noun: "steps", matches: stepMatches, above: glossary(), note: () => featureCoverage(chosen()),
      choices: {
        in: ["In", options({ "the step's text": () => true, "the whole row": () => true })],
        move: ["Move", new Map([any, ...kinds.map((kind) => [kind.name, ({ trace, at }) => trace.ribbon && kindAt(trace, at) === kind])])],
        mark: ["Mark", new Map([any, ...marks.map(({ name }, mark) => [name, (item) => hasMark(item, mark)])])],
        feature: ["Feature", new Map([any, ...features.map(({ number }) => [String(number), (item) => activationOf(item, number) > 0])]),
          (value) => (value === "any" ? value : featureName(Number(value)))],
        field: fieldChoice(({ trace }) => trace),
      },
      order: (given) => {
        const number = chosen(given), strongest = data.features[number]?.strongest;
        // Activations are rounded, so the feature's own list settles the ties at the top.
        const place = (item) => strongest.indexOf(exampleAt(item, number));
        return strongest ? (item) => -activationOf(item, number) - (place(item) < 0 ? 0 : 0.001 / (1 + place(item))) : () => 0;
      },
      columns: [...(data.legend ? ["Move|left"] : []), "Step|left prose", "Strongest features|left optional"],
      row: (item) => [
        ...(data.legend ? [h("div.kind", badgesAt(item.trace, item.at))] : []),
        [stepInContext(item, chosen()), chosen() != null && h("small.activation", `activation ${fixed(activationOf(item, chosen()))}`)],
        h("div.chips", chips(item.step, 0, 2))],
      record: (item) => [
        ["trace", item.trace.number], ["id", item.trace.id], ["step", item.at], ["text", item.step.text],
        ...(data.legend ? [["move", item.trace.ribbon && kindAt(item.trace, item.at)?.name]] : []),
        ...marks.map(({ name }, mark) => [name, item.trace.ribbon && String(hasMark(item, mark))]),
        ...(chosen() == null ? [] : [["activation", activationOf(item, chosen())]]), ...fieldCells(item.trace)],
    }),
  ];
}

// The search for steps, by move, mark, feature, text and field.

const allSteps = () => (data.allSteps ??= data.traces.flatMap((trace) => (trace.steps ?? []).map((step, at) => ({ trace, step, at }))));

const valueOf = ({ step }, feature) => step.values[step.features.indexOf(feature)] ?? 0;
const hasMark = ({ trace, at }, mark) => trace.ribbon.marks[mark].includes(at);

// A step after what was said just before it, with where it is from.
const stepInContext = ({ trace, step, at }, feature) => [
  step.context ? h("div.context", `${SPEAKERS[step.context.at(-1).role]}: ${shortened(step.context.at(-1).text, 160)}`) : at > 0 && h("div.context", trace.steps[at - 1].text.length > 160 ? `…${trace.steps[at - 1].text.slice(-160)}` : rich(trace.steps[at - 1].rich ?? trace.steps[at - 1].text)),
  h("div", stepText(step, feature), " ", h("small", traceLink(trace.number, trace.id, at, feature)))];

function stepsView(_, query) {
  const { moves, marks } = data.legend ?? { moves: [], marks: [] }, any = ["any", () => true];
  const feature = () => numberIn(address().query, "feature");
  // The menu offers the behaviours, and any other feature that a link asks for.
  const features = data.features.filter(({ number, dead }) => (isBehaviour(number) && !dead) || number === numberIn(query, "feature"));
  const matches = (item, word) => {
    const number = /^feature:(\d+)$/.exec(word)?.[1];
    return number ? valueOf(item, Number(number)) > 0 : (item.lowered ??= item.step.text.toLowerCase()).includes(word);
  };
  return [
    h("h1", "Steps"),
    h("p", "Search finds words in a step, ", code('"a whole phrase"'), ", and ", code("feature:7"), ". With a feature, the strongest steps come first."), leftOut(),
    browser({
      items: allSteps(), noun: "steps", matches,
      choices: {
        move: ["Move", new Map([any, ...moves.map(({ name }, move) => [name, ({ trace, at }) => trace.ribbon.moves[at] === move])])],
        mark: ["Mark", new Map([any, ...marks.map(({ name }, mark) => [name, (item) => hasMark(item, mark)])])],
        feature: ["Feature", new Map([any, ...features.map(({ number }) => [String(number), (item) => valueOf(item, number) > 0])]),
          (value) => (value === "any" ? value : featureName(Number(value)))],
        field: fieldChoice(({ trace }) => trace),
      },
      order: (given) => {
        const number = numberIn(given, "feature");
        return (item) => -valueOf(item, number);
      },
      columns: [...(data.legend ? ["Move|left"] : []), "Step|left prose", "Strongest features|left optional"],
      row: (item) => [
        ...(data.legend ? [h("div.kind", moveBadge(kindAt(item.trace, item.at)), marksAt(item.trace, item.at).map(markBadge))] : []),
        stepInContext(item, feature()), h("div.chips", chips(item.step, 0, 2))],
      record: ({ trace, step, at }) => [
        ["trace", trace.number], ["id", trace.id], ["step", at], ["text", step.text],
        ...(data.legend ? [["move", moveAt(trace, at)?.name], ...marks.map(({ name }, mark) => [name, hasMark({ trace, at }, mark) ? "true" : "false"])] : []),
        ...(feature() == null ? [] : [["activation", valueOf({ step }, feature())]]), ...fieldCells(trace)],
    }),
  ];
}

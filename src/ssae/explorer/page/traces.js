// The list of traces.

const outcome = (trace) => trace.cut_off ? h("span.soft", "cut off") : trace.correct != null && h(trace.correct ? "span.good" : "span.bad", trace.correct ? "right answer" : "wrong answer");
const lowestScore = (trace) => Math.min(...(trace.steps ?? []).map((step) => step.score ?? 1));

function traceMatches(trace, word) {
  const feature = /^feature:(\d+)$/.exec(word);
  if (feature) return trace.steps?.some((step, at) => activationOf({ trace, step, at }, Number(feature[1])) > 0);
  trace.searchable ??= [
    trace.id, trace.question, plainText(outcome(trace)), (data.checker || trace.verdict === "wrong") && trace.verdict, ...dataFields(trace).flat(),
    ...(trace.steps ?? []).map((step) => step.text)].filter(Boolean).join(" ").toLowerCase();
  return trace.searchable.includes(word);
}

// What the page holds of the store, if that is not all.
function leftOut() {
  const held = (keep) => data.traces.filter(keep), total = data.store.steps, stepsOf = (traces) => sum(traces.map(({ length }) => length));
  const amount = (traces) => (stepsOf(traces) === total ? "all traces" : `${count(traces.length)} traces (${count(stepsOf(traces))} steps)`);
  const [whole, texts] = [held((trace) => trace.whole), held((trace) => trace.steps)];
  return stepsOf(whole) < total && h("p.soft.left-out", `The store has ${count(data.store.traces)} traces, with ${count(total)} steps. This page holds `,
    data.legend ? `the ribbons of ${amount(data.traces)}, the text and the strongest concepts and behaviours of ${amount(texts)}, and all features of ` : "",
    `${amount(whole)}. Those were drawn at random, or have a feature's strongest step.`, data.statistics && " The findings are of the whole store.");
}

const verdictCell = (trace) => h("div.called", { title: trace.reasons?.join(" ") }, verdictBadge(trace),
  trace.verdict_step != null && h("small", " ", link(url(`trace/${trace.number}`, { step: trace.verdict_step }), `step\u00a0${trace.verdict_step}`)));

function tracesView() {
  const checked = data.checker && data.traces.some(({ verdict }) => verdict), marks = data.legend?.marks ?? [];
  const thinkingAfter = ({ ribbon, length }) => (ribbon.answer == null ? -1 : (ribbon.thinking ?? length) - ribbon.answer);
  return [
    h("h1", "Traces"),
    h("p", "A trace is a question and one solution, split into steps."), leftOut(),
    browser({
      name: "traces", items: () => data.traces, noun: "traces", matches: traceMatches,
      above: data.legend && [legendKey(), h("p.soft", h("small", smallRibbonNote())), glossary()],
      choices: {
        kind: ["Show", options({
          all: () => true, "right answer": (trace) => trace.correct === true, "wrong answer": (trace) => trace.correct === false,
          "cut off": (trace) => trace.cut_off, "with a loop": (trace) => trace.fields.loops === "true",
          ...Object.fromEntries((checked ? Object.keys(VERDICTS) : ["wrong"]).map((name) => [`called ${name}`, (trace) => trace.verdict === name])),
          "with a false calculation": (trace) => trace.slips?.length > 0,
          ...(checked && { "with a suspected error": (trace) => trace.verdict_step != null }),
        })],
        field: fieldChoice((trace) => trace),
        sort: ["Sort by", options({
          ...(data.legend ? { question: (trace) => trace.pool + samplesOf(trace).indexOf(trace) / samplesOf(trace).length } : { "as sampled": () => 0 }), "order of the data": (trace) => trace.number, longest: (trace) => -trace.length,
          ...Object.fromEntries(marks.map(({ name }, at) => [`most ${name}`, (trace) => -trace.ribbon.marks[at].length])),
          ...(data.legend && {
            "most steps after the answer": (trace) => -thinkingAfter(trace), "most unfamiliar steps": (trace) => -trace.ribbon.unfamiliar.length,
          }),
          ...(checked && { "lowest P(correct)": lowestScore }),
        })],
      },
      columns: ["Trace|left name", ...(checked ? ["Checker's verdict|left"] : []), "Question|left prose", ...(data.legend ? ["Moves|left ribbons optional"] : []), "Steps", "Answer|optional"],
      row: (trace) => [
        link(url(`trace/${trace.number}`), trace.id), ...(checked ? [verdictCell(trace)] : []),
        [h("span.glimpse", questionOf(trace, trace.ribbon ? 110 : 400)),
          samplesOf(trace).length > 1 && h("small", " ", link(url(`question/${trace.number}`), `all\u00a0${samplesOf(trace).length}`)),
          !checked && trace.verdict === "wrong" && verdictCell(trace), trace.ribbon && h("div.narrow", smallRibbon(trace))],
        ...(data.legend ? [[h("a", { href: url(`trace/${trace.number}`), tabindex: -1 }, smallRibbon(trace)), h("small", particulars(trace, samplesOf(trace).length > 1 ? samplesOf(trace) : data.traces))]] : []),
        trace.length, outcome(trace)],
      record: (trace) => [
        ["trace", trace.number], ["id", trace.id], ["question", trace.question], ["steps", trace.length], ["answer", trace.answer], ["gold", trace.gold],
        ...(trace.ribbon ? [["answer_first_appears", trace.ribbon.answer], ["thinking_ends", trace.ribbon.thinking], ["unfamiliar", trace.ribbon.unfamiliar.length],
          ...data.legend.moves.map(({ name }, at) => [name, trace.ribbon.moves.filter((move) => move === at).length]),
          ...marks.map(({ name }, at) => [name, trace.ribbon.marks[at].length])] : []),
        ["verdict", trace.verdict], ["verdict_step", trace.verdict_step], ["reasons", trace.reasons?.join(" ")],
        ...(checked ? [["first_error", trace.first_error]] : []), ...fieldCells(trace)],
    }),
  ];
}

const fieldCells = (trace) => (data.fieldNames ??= [...new Set(data.traces.flatMap(({ fields }) => Object.keys(fields)))]).map((name) => [name, fieldOf(trace, name)]);

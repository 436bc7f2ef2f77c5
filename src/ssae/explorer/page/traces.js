// The list of traces.

const verdict = (trace) => trace.cut_off ? h("span.soft", "cut off") : trace.correct != null && h(trace.correct ? "span.good" : "span.bad", trace.correct ? "right" : "wrong");
const lowestScore = (trace) => Math.min(...(trace.steps ?? []).map((step) => step.score ?? 1));

function traceMatches(trace, word) {
  const feature = /^feature:(\d+)$/.exec(word);
  if (feature && trace.steps) return trace.steps.some((step) => step.features.includes(Number(feature[1])));
  trace.searchable ??= [trace.id, trace.question, ...Object.values(trace.fields), ...(trace.steps ?? []).map((step) => step.text)]
    .join(" ").toLowerCase();
  return trace.searchable.includes(word);
}

function tracesView(_, query) {
  const steps = data.traces.reduce((sum, trace) => sum + trace.length, 0), checked = data.checker && !data.live;
  return [
    h("h1", "Traces"),
    h("p", "A trace is a question and one solution, split into steps.",
      steps < data.store.steps && ` This is a sample: ${count(steps)} of the ${count(data.store.steps)} steps, in traces drawn at random and traces with a feature's strongest step.`),
    browser({
      path: "traces", query, items: data.traces, noun: "traces", matches: traceMatches,
      choices: {
        kind: ["Show", options({
          all: () => true, "right answer": (trace) => trace.correct === true, "wrong answer": (trace) => trace.correct === false,
          ...(checked && { "with a suspected error": (trace) => trace.first_error >= 0 }),
        })],
        sort: ["Sort by", options({
          "as sampled": () => 0, "order of the data": (trace) => trace.number, longest: (trace) => -trace.length,
          ...(checked && { "lowest P(correct)": lowestScore }),
        })],
      },
      columns: ["Trace|left", "Question|left prose", "Steps", "Answer|optional", ...(checked ? ["Suspected error|optional"] : [])],
      row: (trace) => [
        link(url(`trace/${trace.number}`), trace.id), trace.question.length > 400 ? `${trace.question.slice(0, 400)}…` : rich(trace.rich),
        trace.length, verdict(trace),
        ...(checked ? [trace.first_error >= 0 && link(url(`trace/${trace.number}`, { step: trace.first_error }), `step ${trace.first_error}`)] : [])],
    }),
  ];
}

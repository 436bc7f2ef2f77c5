// The list of traces.

const verdict = (trace) => trace.correct != null && h(trace.correct ? "span.good" : "span.bad", trace.correct ? "right" : "wrong");
const lowestScore = (trace) => Math.min(...(trace.steps ?? []).map((step) => step.score ?? 1));

function traceMatches(trace, word) {
  const feature = /^feature:(\d+)$/.exec(word);
  if (feature && trace.steps) return trace.steps.some((step) => step.features.includes(Number(feature[1])));
  trace.searchable ??= [trace.id, trace.question, ...Object.values(trace.fields), ...(trace.steps ?? []).map((step) => step.text)]
    .join(" ").toLowerCase();
  return trace.searchable.includes(word);
}

function tracesView(_, query) {
  const steps = data.traces.reduce((sum, own) => sum + own.length, 0), checked = data.checker && !data.live;
  return [
    h("h1", "Traces"),
    h("p", "A trace is a question and one solution, split into steps.",
      steps < data.store.steps && ` This is a sample: ${count(steps)} of the ${count(data.store.steps)} steps, in traces drawn at random and traces with a feature's strongest step.`),
    browser({
      path: "traces", query, items: data.traces, noun: "traces", matches: traceMatches,
      choices: {
        kind: ["Show", options({
          all: () => true, "right answer": (own) => own.correct === true, "wrong answer": (own) => own.correct === false,
          ...(checked && { "with a suspected error": (own) => own.first_error >= 0 }),
        })],
        sort: ["Sort by", options({
          "as sampled": () => 0, "order of the data": (own) => own.number, longest: (own) => -own.length,
          ...(checked && { "lowest P(correct)": lowestScore }),
        })],
      },
      columns: ["Trace|left", "Question|left prose", "Steps", "Answer|optional", ...(checked ? ["Suspected error|optional"] : [])],
      row: (own) => [
        link(url(`trace/${own.number}`), own.id), own.question.length > 400 ? `${own.question.slice(0, 400)}…` : rich(own.rich),
        own.length, verdict(own),
        ...(checked ? [own.first_error >= 0 && link(url(`trace/${own.number}`, { step: own.first_error }), `step ${own.first_error}`)] : [])],
    }),
  ];
}

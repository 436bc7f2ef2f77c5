// The features that separate two sets of traces.

function compareView(_, query) {
  const comparison = data.comparison;
  if (!comparison) {
    return [h("h1", "Comparison"), h("p", "This run has too few right and wrong traces to compare. To divide it by a field of the data, ",
      "such as the model that wrote each trace, give ", code("--by FIELD"), " to ", code("ssae report"), " or ", code("ssae serve"), ".")];
  }
  const set = (letter, side) => [letter, `${comparison.by} is ${side.name}`, `${count(side.traces)} traces, ${count(side.steps)} steps, ${count(side.questions)} questions`];
  return [
    h("h1", "Comparison"),
    tiles(set("A", comparison.a), set("B", comparison.b),
      [count(comparison.discoveries), `of ${count(comparison.differences.length)} features differ`, `at a false discovery rate of ${comparison.fdr}`]),
    h("p", "Each row has the share of each set's steps in which a feature is active. Effect is Cohen's h, where 0.2 is small and 0.8 large. ",
      "Longer steps have more features, so a set with longer steps gains on many at once."),
    browser({
      path: "compare", query, items: comparison.differences, noun: "features",
      matches: (row, word) => featureName(row.feature, row.label).toLowerCase().includes(word),
      choices: {
        kind: ["Show", options({
          "those that differ": (row) => row.significant, "more in A": (row) => row.significant && row.difference > 0,
          "more in B": (row) => row.significant && row.difference < 0, all: () => true,
        })],
        sort: ["Sort by", options({ effect: (row) => -Math.abs(row.effect_size), q: (row) => row.q })],
      },
      columns: ["Feature|left", "In A", "In B", "A − B, 95% interval|optional", "Effect", "q|optional"],
      row: (row) => [[featureLink(row.feature, row.label), labelNote(row)], percent(row.rate_a), percent(row.rate_b),
        row.interval?.map((end) => `${signed(100 * end, 1)}%`).join(" to ") ?? "–", signed(row.effect_size), row.q < 0.001 ? "< 0.001" : fixed(row.q, 3)],
    }),
  ];
}

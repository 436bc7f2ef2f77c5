// The list of features.

const isScored = (feature) => feature.score?.firings >= 10;

// The marked tokens of the strongest example, with a little on either side.
function glimpse(feature) {
  const pieces = [feature.examples[0]?.text ?? ""].flat(), at = pieces.findIndex((piece) => piece.mark != null);
  const plain = (some) => some.map((piece) => piece.source ?? piece).join("").replaceAll("\n", " ");
  if (at < 0) return plain(pieces).slice(0, 80);
  const [before, after] = [plain(pieces.slice(0, at)), plain(pieces.slice(at + 1))];
  return rich([before.length > 40 ? `…${before.slice(-40)}` : before, pieces[at], after.length > 30 ? `${after.slice(0, 30)}…` : after]);
}

function featuresView(_, query) {
  const categories = data.summary.taxonomy.map(({ category }) => [category, (feature) => feature.category === category]);
  const groups = [...new Set(data.features.map(({ group }) => group))].map((name) => [name, (feature) => feature.group === name && !feature.dead]);
  const text = (feature) => (feature.searchable ??= [feature.label ?? feature.label_check?.label, feature.word, feature.category, ...feature.patterns.flatMap((pattern) => pattern.tokens)]
    .join(" ").toLowerCase());
  return [
    h("h1", "Features"),
    h("p", "A feature is one dimension of the code. Role features stand for the kind of step; the others for what it says. ",
      "Search finds labels, numbers and the tokens of patterns."),
    browser({
      path: "features", query, items: data.features, noun: "features",
      matches: (feature, word) => String(feature.number) === word || text(feature).includes(word),
      choices: {
        kind: ["Show", options({
          live: (feature) => !feature.dead, ...Object.fromEntries(groups), lexical: (feature) => feature.lexical,
          ...(data.features.some(labelFails) && { "label fails here": labelFails }),
          "not lexical": (feature) => !feature.lexical && !feature.dead, "always on": (feature) => feature.always_on, dead: (feature) => feature.dead, all: () => true,
        })],
        category: ["Category", new Map([["any", () => true], ...categories])],
        sort: ["Sort by", options({
          "most frequent": (feature) => -feature.rate, rarest: (feature) => feature.rate,
          "best pattern F1": (feature) => (isScored(feature) ? -feature.score.f1 : 1), "worst pattern F1": (feature) => (isScored(feature) ? feature.score.f1 : 2),
          number: (feature) => feature.number,
        })],
      },
      columns: ["Feature|left", "Strongest step|left prose optional", "Category|left optional", "Active in", "Pattern F1"],
      row: (feature) => [[featureLink(feature.number), labelFails(feature) && labelNote(feature)], glimpse(feature), h("small", feature.category),
        percent(feature.rate), isScored(feature) ? fixed(feature.score.f1) : "–"],
    }),
  ];
}

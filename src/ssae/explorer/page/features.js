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
  const categories = data.summary.taxonomy.map(({ category }) => [category, (own) => own.category === category]);
  const text = (own) => (own.searchable ??= [own.label, own.word, own.category, ...own.patterns.flatMap((pattern) => pattern.tokens)]
    .join(" ").toLowerCase());
  return [
    h("h1", "Features"),
    h("p", "A feature is one dimension of the code. Role features stand for the kind of step; the others for what it says. ",
      "Search finds labels, numbers and the tokens of patterns."),
    browser({
      path: "features", query, items: data.features, noun: "features",
      matches: (own, word) => String(own.number) === word || text(own).includes(word),
      choices: {
        kind: ["Show", options({
          live: (own) => !own.dead, role: (own) => own.role && !own.dead, lexical: (own) => own.lexical,
          "not lexical": (own) => !own.lexical && !own.dead, "always on": (own) => own.always_on, dead: (own) => own.dead, all: () => true,
        })],
        category: ["Category", new Map([["any", () => true], ...categories])],
        sort: ["Sort by", options({
          "most frequent": (own) => -own.rate, rarest: (own) => own.rate,
          "best pattern F1": (own) => (isScored(own) ? -own.score.f1 : 1), "worst pattern F1": (own) => (isScored(own) ? own.score.f1 : 2),
          number: (own) => own.number,
        })],
      },
      columns: ["Feature|left", "Strongest step|left prose optional", "Category|left optional", "Active in", "Pattern F1"],
      row: (own) => [featureLink(own.number), glimpse(own), h("small", own.category),
        percent(own.rate), isScored(own) ? fixed(own.score.f1) : "–"],
    }),
  ];
}

// The list of features.

const isScored = (feature) => feature.score?.firings >= 10;

// The marked tokens of the strongest example, with a little on either side.
function glimpse(feature) {
  const pieces = [(feature.behaviour?.typical_steps[0] ?? feature.examples[0])?.text ?? ""].flat(), at = pieces.findIndex((piece) => piece.mark != null);
  const plain = (some) => some.map((piece) => piece.source ?? piece).join("").replaceAll("\n", " ");
  if (at < 0) return shortened(plain(pieces), 90);
  const [before, after] = [plain(pieces.slice(0, at)), plain(pieces.slice(at + 1))];
  return rich([before.length > 40 ? `…${before.slice(-40)}` : before, pieces[at], after.length > 30 ? `${after.slice(0, 30)}…` : after]);
}

const commonest = (shares) => Object.entries(shares ?? {}).sort((a, b) => b[1] - a[1]);

function usualMove(feature) {
  const [name, share] = commonest(feature.behaviour?.moves)[0] ?? [];
  return name && [moveBadge(data.legend?.moves.find((move) => move.name === name)) ?? name, ` ${percent(share, 0)}`];
}

// Behaviours by name, then those that follow topic or layout, then words. No other key of a sort reaches 10.
const groupRank = (feature) => (!isBehaviour(feature.number) ? 20 : feature.behaviour?.follows.length ? 10 : 0);

function featuresView() {
  const categories = data.summary.taxonomy.map(({ category }) => [category, (feature) => feature.category === category]);
  const names = [...new Set(data.features.map(({ group }) => group))].sort(), hasBehaviours = names.includes("behaviour");
  const groups = names.map((name) => [name, (feature) => feature.group === name && !feature.dead]);
  const text = (feature) => (feature.searchable ??= [feature.label ?? feature.label_check?.label, feature.word, feature.category, ...feature.patterns.flatMap((pattern) => pattern.tokens)]
    .join(" ").toLowerCase());
  const kind = (feature) => (isBehaviour(feature.number) ? usualMove(feature) ?? "behaviour" : feature.category);
  return [
    h("h1", "Features"),
    h("p", "A feature is one dimension of the code. ",
      hasBehaviours ? ["Behaviour features say what a step does", data.decodes && [", and come first. Behind them are the ", link(url("features", { kind: "content" }), "content features"), ", for its words and numbers"], ". "]
        : names.includes("role") && "Role features stand for the kind of step; the others for what it says. ",
      "Search finds labels, numbers and the tokens of patterns."),
    browser({
      items: data.features, noun: "features",
      matches: (feature, word) => String(feature.number) === word || text(feature).includes(word),
      choices: {
        kind: ["Show", options({
          live: (feature) => !feature.dead, ...Object.fromEntries(groups), lexical: (feature) => feature.lexical,
          ...(data.features.some(labelFails) && { "label fails here": labelFails }),
          "not lexical": (feature) => !feature.lexical && !feature.dead, "always on": (feature) => feature.always_on, dead: (feature) => feature.dead, all: () => true,
        })],
        category: ["Category", new Map([["any", () => true], ...categories])],
        sort: ["Sort by", options({
          ...(hasBehaviours && { "behaviours first": (feature) => groupRank(feature) - feature.rate }),
          "most frequent": (feature) => -feature.rate, rarest: (feature) => feature.rate,
          "best pattern F1": (feature) => (isScored(feature) ? -feature.score.f1 : 1), "worst pattern F1": (feature) => (isScored(feature) ? feature.score.f1 : 2),
          number: (feature) => feature.number,
        })],
      },
      columns: ["Feature|left", "Strongest step|left prose optional", `${hasBehaviours ? "Usual move, or category" : "Category"}|left optional`, "Active in",
        ...(hasBehaviours ? ["Name fits"] : []), ...(data.decodes ? [`Pattern F1|${hasBehaviours ? "optional" : ""}`] : [])],
      row: (feature) => [[featureLink(feature.number), labelFails(feature) && labelNote(feature)], glimpse(feature), h("small", kind(feature)), percent(feature.rate),
        ...(hasBehaviours ? [percent(feature.behaviour?.fit, 0)] : []), ...(data.decodes ? [isScored(feature) ? fixed(feature.score.f1) : "–"] : [])],
    }),
  ];
}

// What every view says of a feature, and the list of them.

const GROUP_MEANINGS = {
  concept: "say finely what a step does", behaviour: "say broadly what it does", role: "stand for its kind", content: "hold its words and numbers",
  error: "mark its most suspect token, as strongly as it looks wrong",
};

const groupOf = (number) => data.features[number].group;
const isOfWholeSteps = (number) => ["concept", "behaviour"].includes(groupOf(number));
const labelFails = (feature) => feature.label_check?.holds === false;
// A feature that was never searched has no patterns, and so no score of them.
const isScored = (feature) => feature.searched > 0 && feature.score?.firings >= 10;
// What is known of the steps of a concept or a behaviour, from where it was named.
const evidenceOf = (feature) => feature.behaviour ?? feature.concept;
// A concept's name is true of its strong steps, so every page counts it only from its level.
const activeWord = (feature) => (feature.concept ? "strong" : "active");

function featureName(number) {
  const { label: name, group } = data.features[number];
  return `${number} ${name ?? (isOfWholeSteps(number) ? `unnamed ${group}` : "unlabelled")}`;
}

const featureLink = (number) => link(url(`feature/${number}`), featureName(number));

// Error features come first, then named concepts and behaviours, then those that follow a topic or have no name, and words last. No other key of a sort reaches 10.
function featureRank(number) {
  const feature = data.features[number];
  if (feature.group === "error") return -10;
  if (!isOfWholeSteps(number)) return 40;
  if (!feature.label) return 30;
  if (evidenceOf(feature)?.follows.length) return 20;
  return feature.group === "concept" ? 0 : 10;
}

function labelRemark(feature) {
  const check = feature.label_check, follows = evidenceOf(feature)?.follows ?? [];
  if (labelFails(feature)) return ` its label fails here${check.words.length ? `; goes with ${quoted(check.words)}` : ""}`;
  return follows.length ? ` follows ${follows.join(" and ")}` : "";
}

const labelNote = (feature) => h("small", labelRemark(feature));

// The strongest step, or for a word its token with a little on either side: the step, and the options of `rich`.
function glimpseOf(feature) {
  const item = feature.strongest[0] && itemAt(...feature.strongest[0]), mark = item && triggerSpan(item, feature.number);
  return item && [item.step, mark ? { from: Math.max(mark[0] - 40, 0), to: mark[1] + 30, mark } : { from: 0, to: 90 }];
}

const glimpse = (feature) => h("span.glimpse", glimpseOf(feature) && textOf(...glimpseOf(feature)));

const commonest = (shares) => Object.entries(shares ?? {}).sort((a, b) => b[1] - a[1]);
const usualMove = (feature) => commonest(evidenceOf(feature)?.moves).find(([, share]) => share > 0.5)?.[0];
const kindOf = (feature) => (isOfWholeSteps(feature.number) ? [feature.group, usualMove(feature)].filter(Boolean).join(", mostly ") : feature.category ?? "");

// Whatever a feature's row shows is found, and so are the tokens of its patterns.
function featureMatches(feature, word) {
  if (feature.searchable == null) {
    const [step, shown] = glimpseOf(feature) ?? [];
    const parts = [featureName(feature.number).replace(/^\d+/, ""), labelRemark(feature), kindOf(feature), feature.word,
      step?.text.slice(shown.from, shown.to), ...feature.patterns.flatMap((pattern) => pattern.tokens)];
    feature.searchable = parts.join(" ").toLowerCase();
  }
  return String(feature.number) === word || feature.searchable.includes(word);
}

function featuresView() {
  const categories = data.summary.taxonomy.map(({ category }) => [category, (feature) => feature.category === category]);
  const names = Object.keys(GROUP_MEANINGS).filter((name) => data.features.some(({ group }) => group === name));
  const groups = names.map((name) => [name, (feature) => feature.group === name && !feature.dead]);
  const hasWholeSteps = data.features.some(({ number }) => isOfWholeSteps(number)), hasScores = data.features.some(isScored);
  const score = (feature) => (isScored(feature) ? feature.score.f1 : null);
  return [
    h("h1", "Features"),
    h("p", "A feature is one dimension of a step's code. ",
      names.map((name) => [link(url("features", { kind: name }), `${name[0].toUpperCase()}${name.slice(1)} features`), ` ${GROUP_MEANINGS[name]}. `]),
      names.includes("concept") && "A concept counts only in the steps where it is strong. ", "Search finds numbers, the words of a row, and the tokens of patterns."),
    hasScores && h("p.soft", "Pattern F1 says how well a feature's token patterns predict it", data.labels_came_with_model && ", on the traces where they were found", "."),
    browser({
      name: "features", items: () => data.features, noun: "features", matches: featureMatches,
      choices: {
        kind: ["Show", options({
          live: (feature) => !feature.dead, ...Object.fromEntries(groups), lexical: (feature) => feature.lexical,
          ...(data.features.some(labelFails) && { "label fails here": labelFails }),
          "not lexical": (feature) => !feature.lexical && !feature.dead, "always on": (feature) => feature.always_on,
          dead: (feature) => feature.dead, all: () => true,
        }), (kind) => ({ live: "active in these traces", dead: "never active in these traces" })[kind] ?? kind],
        category: ["Category", new Map([["any", () => true], ...categories])],
        sort: ["Sort by", options({
          ...(hasWholeSteps && { "words last": (feature) => featureRank(feature.number) - feature.rate }),
          "most frequent": (feature) => -feature.rate, rarest: (feature) => feature.rate,
          ...(hasScores && { "best pattern F1": (feature) => -(score(feature) ?? -1), "worst pattern F1": (feature) => score(feature) ?? 2 }),
          number: (feature) => feature.number,
        })],
      },
      columns: ["Feature|left", "Strongest step|left prose optional", "Kind|left optional", "Share of all steps", ...(hasScores ? ["Pattern F1|optional"] : [])],
      row: (feature) => [
        [featureLink(feature.number), labelNote(feature)], glimpse(feature), h("small", kindOf(feature)), percent(feature.rate),
        ...(hasScores ? [fixed(score(feature))] : [])],
      record: (feature) => [
        ["feature", feature.number], ["group", feature.group], ["label", feature.label], ["label_source", feature.label_source],
        ["label_holds_here", feature.label_check && String(feature.label_check.holds)], ["category", feature.category], ["usual_move", usualMove(feature)],
        ["steps", feature.steps], ["rate", feature.rate], ["pattern_f1", score(feature)], ["strongest_step", glimpseOf(feature)?.[0].text]],
    }),
  ];
}

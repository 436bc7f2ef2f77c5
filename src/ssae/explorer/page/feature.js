// One feature's page.

const SYMBOLS = { start: "start", end: "end", any: "any token" };

// The patterns as a tree, merged where they begin alike.
function patternGraph(patterns) {
  const root = { children: new Map() };
  for (const pattern of patterns) {
    const tokens = pattern.tokens.map((token) => (token === null ? "any" : JSON.stringify(token)));
    let node = root;
    for (const key of [pattern.at_start && "start", ...tokens, pattern.at_end && "end"].filter(Boolean)) {
      if (!node.children.has(key)) node.children.set(key, { children: new Map() });
      node = node.children.get(key);
    }
    node.activation = pattern.activation;
  }
  const items = (node) => [...node.children].map(([key, child]) => h("li",
    h("code", {
      class: [key in SYMBOLS && "symbol", child.activation != null && "last"].filter(Boolean).join(" "),
      style: `--strength: ${child.activation ?? 0}`,
    }, SYMBOLS[key] ?? JSON.parse(key).replaceAll(" ", "␣").replaceAll("\n", "↵"),
    child.activation != null && h("small", ` ${percent(child.activation, 0)}`)),
    child.children.size > 0 && h("ul", items(child))));
  return h("div.scroll", { tabindex: 0 }, h("ul.trie", items(root)));
}

function patternPanel(feature) {
  const sorted = feature.patterns.toSorted((a, b) => b.activation - a.activation), [first, rest] = [sorted.slice(0, 8), sorted.slice(8)];
  return h("div", h("h3", "Patterns"),
    sorted.length ? [h("p.soft", "Read along a branch. A shaded token ends a pattern, with the share of the largest activation that it predicts."), patternGraph(first)]
      : h("p.soft", feature.searched ? "No run of tokens predicts it." : ["None were searched for. ", code("ssae explain"), " with more minutes finds them."]),
    rest.length > 0 && foldout("weaker", `${rest.length} weaker ones`, () => patternGraph(rest)));
}

function histogramPanel(feature) {
  const most = Math.log1p(Math.max(...feature.histogram, 1)), bins = feature.histogram.length, [left, floor] = [16, 122];
  const bars = (width) => feature.histogram.map((steps, at) => {
    const bar = (width - left) / bins, height = (105 * Math.log1p(steps)) / most;
    return [svg("rect", { x: left + at * bar, y: floor - height, width: bar - 3, height, fill: PLOT_BLUE }),
      label(left + (at + 0.5) * bar, floor - height - 4, count(steps), "middle")];
  });
  return h("div", h("h2", "Activations"),
    plot(`Activations of feature ${featureName(feature.number)}`, `The ${counted(feature.steps, "step")} in which it is ${activeWord(feature)}, by its activation.`, (width) =>
      canvas(width, floor + 20, bars(width), label(0, 0, "steps (log scale)", "middle", { transform: `translate(9 ${floor / 2 + 8}) rotate(-90)` }),
        label(left, floor + 15, "0"), label((left + width) / 2, floor + 15, "activation", "middle"), label(width, floor + 15, fixed(feature.maximum), "end"))));
}

// A model's name cannot be tested directly, so the words that went with it stand in for it.
function labelCheck({ label_check: check, label_source: source, concept }) {
  const isByWords = concept != null && source !== "rule-derived";
  return h(check.holds ? "p.soft" : "p.bad",
    check.holds ? "Its label was found on other traces, and holds here. " : `On other traces it was labelled ‘${check.label}’. That does not hold here. `,
    `Of ${count(check.steps)} of its steps that were checked, ${percent(check.step_share, 0)} ${isByWords ? "have the words that went with" : "fit"} the label, `,
    `against ${percent(check.usual_share, 0)} of all steps.`,
    !concept && ` Those have ${percent(check.activation_share, 0)} of its activation there.`,
    !check.holds && check.words.length > 0 && ` Here it goes with ${quoted(check.words)}.`);
}

function example([trace, step, activation], feature) {
  const item = itemAt(trace, step);
  return h("div.example", h("span.soft", fixed(activation)), h("div", h("div.context.glimpse", questionOf(item.trace, 130)), stepInContext(item, feature)));
}

function relatedPanel(title, number, related) {
  const record = (other) => [["feature", other.feature], ["label", data.features[other.feature].label], ["share", other.share], ["usual_share", other.usual_share]];
  return related.length > 0 && h("div", h("h2", title),
    h("p.soft", `How often features are on there, if this one is on. Here, on is above ${percent(data.summary.threshold, 0)} of a feature's range.`),
    table(`${title} as feature ${number}`, ["Feature|left", "On then", "On usually"],
    related.map((other) => [featureLink(other.feature), percent(other.share, 0), percent(other.usual_share, 0)]), { csv: () => recordRows(related, record) }));
}

// What the steps of a concept or a behaviour did, where it was named.
function evidencePanel(evidence) {
  const row = (title, shares, name) => {
    const common = commonest(shares).filter(([, share]) => share >= 0.05);
    return common.length > 0 && [title, common.map(([key, share], at) => [at > 0 && ", ", name(key), ` ${percent(share, 0)}`])];
  };
  const named = (name) => (data.legend && entryNamed(name) ? badge(entryNamed(name)) : name);
  return [h("p.soft", evidence.steps ? `Of ${count(evidence.steps)} of its strongest steps:` : commonest(evidence.moves).length > 0 && "Of its strong steps:"),
    terms(row("Moves", evidence.moves, named), row("Marks", evidence.marks, named), row("They open with", evidence.openings, (words) => quoted([words])))];
}

// The figures of the explanation. They are of other traces, if the labels came with the model.
function namingSection(feature) {
  const { score, judgement, label_score: labelScore } = feature, evidence = evidenceOf(feature);
  const isWritten = feature.label_source === "model-written", hasScore = feature.searched > 0 && score?.firings > 0;
  if (!evidence && isOfWholeSteps(feature.number) && !labelScore) return null;
  return h("section", { "aria-label": "How it was named" },
    h("h2.part", data.labels_came_with_model ? "How it was named, on other traces" : "How it was named"),
    h("p.soft", data.labels_came_with_model ? "These figures came with the model. They are not of this run." : "These figures are of the questions that were explained."),
    tiles(
      hasScore && [fixed(score.f1), "pattern F1", `always on ${fixed(score.always_on_f1)}; best word ${fixed(score.word_f1)}`],
      hasScore && [fixed(score.precision), "precision", `recall ${fixed(score.recall)}, on ${count(score.firings)} held-out steps`],
      isWritten && judgement && [percent(judgement.fit, 0), `of ${judgement.steps} held-out strong steps fit the name`, "as judged by another model"],
      feature.label && !isWritten && evidence?.fit != null && [
        percent(evidence.held_out_fit ?? evidence.fit, 0), `of its ${evidence.held_out_fit == null ? "" : "held-out "}steps fit the name`,
        evidence.usual_fit != null && `${percent(evidence.usual_fit, 0)} of all steps do`],
      labelScore && [percent(labelScore.accuracy, 0), "label accuracy", `${percent(labelScore.shuffled_accuracy, 0)} with another label`]),
    evidence ? evidencePanel(evidence) : !isOfWholeSteps(feature.number) && patternPanel(feature));
}

// The comparisons in which the feature differs.
const differencesOf = (number) => data.comparisons.flatMap((comparison) =>
  comparison.differences.filter((row) => row.feature === number && row.significant).map((row) => h("p",
    "It ", link(url(`examples/${rowKey(row)}`, placeOf(comparison)), `separates the traces by ${comparison.by}`),
    `: ${percent(row.rate_a)} of all steps in ${sideName(comparison, comparison.a)}, against ${percent(row.rate_b)} in ${sideName(comparison, comparison.b)}.`)));

function featureView(name) {
  const feature = /^\d+$/.test(name) && data.features[name];
  if (!feature) return missing(`There is no feature ${name}. They are 0 to ${data.features.length - 1}.`);
  const { number } = feature, follows = evidenceOf(feature)?.follows ?? [];
  const kinds = [feature.group, feature.lexical && "lexical", feature.always_on && "always on"].filter(Boolean);
  const examples = (title, about, found) => found.length > 0 && h("section", { "aria-label": title },
    h("h2", title), about && h("p.soft", about), found.map((each) => example(each, number)));
  return [
    h("h1", featureName(number)),
    h("p.soft", feature.label ? `The name is ${feature.label_source}` : "It has no name",
      feature.category && [" · ", link(url("features", { category: feature.category }), feature.category)],
      kinds.map((kind) => [" · ", link(url("features", { kind }), kind)]),
      !feature.dead && [" · ", link(url("steps", { feature: number }), "steps"), " and ", link(url("traces", { q: `feature:${number}` }), "traces"), " that have it"],
      feature.cluster != null && feature.cluster !== number && [" · labelled like ", featureLink(feature.cluster)],
      data.can_teach && !feature.dead && [" · ", link(url("teach", { feature: number }), "teach a mark from it")]),
    feature.label_check && labelCheck(feature),
    follows.length > 0 && h("p.bad", `Take care: it follows ${follows.join(" and ")}, and not only what a step does.`),
    feature.dead ? h("p", `It is ${activeWord(feature)} in no step of these traces.`) : [
      h("p.activity", `It is ${activeWord(feature)} in `, h("b", counted(feature.steps, "step")), ` of these traces, which is ${percent(feature.rate)} of all steps.`,
        feature.concept && ` Strong is an activation of ${fixed(feature.concept.level)} or more. Its name and every count are of those steps alone.`),
      differencesOf(number).slice(0, 3),
      examples("Strongest steps", ["Each has its activation, its question and the step before.",
        !isOfWholeSteps(number) && " The token that set it off is marked."], feature.strongest),
      examples("Typical steps", "Its strongest step in each of some more questions.", feature.typical_steps),
      examples("Random steps", "One from each third of its range that has more.", feature.random),
      histogramPanel(feature),
      h("div.columns", relatedPanel("In the same step", number, feature.companions), relatedPanel("In the next step", number, feature.successors)),
    ],
    namingSection(feature),
  ];
}

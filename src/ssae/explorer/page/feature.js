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
  return h("div", h("h2", "Patterns"),
    sorted.length ? [h("p.soft", "Read along a branch. A shaded token ends a pattern, with the activation that it predicts."), patternGraph(first)]
      : h("p.soft", feature.searched ? "No run of tokens predicts it." : ["None were searched for. ", code("ssae explain"), " with more minutes finds them."]),
    rest.length > 0 && foldout("weaker", `${rest.length} weaker ones`, () => patternGraph(rest)));
}

function histogramPanel(feature) {
  const most = Math.log1p(Math.max(...feature.histogram, 1)), bins = feature.histogram.length;
  return h("div", h("h2", "Activations"),
    h("p.soft", `Steps by activation, on a log scale. It counts as on above ${percent(data.summary.threshold, 0)} of its largest.`),
    plot(`feature-${feature.number}`, `Steps in each tenth of its range: ${feature.histogram.join(", ")}`, (width) => canvas(width, 140,
      feature.histogram.map((steps, at) => {
        const [bar, height] = [width / bins, (105 * Math.log1p(steps)) / most], isWeak = (at + 1) / bins <= data.summary.threshold;
        return [svg("rect", { x: at * bar, y: 122 - height, width: bar - 3, height, fill: PLOT_BLUE, opacity: isWeak ? 0.35 : 1 }),
          label((at + 0.5) * bar, 118 - height, count(steps), "middle")];
      }), label(0, 137, "0"), label(width, 137, fixed(feature.maximum, 1), "end"))));
}

const labelCheck = (check) => h(check.holds ? "p.soft" : "p.bad",
  check.holds ? "Its label was found on other traces, and holds here. " : `On other traces it was labelled ‘${check.label}’. That does not hold here. `,
  `The label fits ${percent(check.step_share, 0)} of its ${count(check.steps)} steps, with ${percent(check.activation_share, 0)} of its activation, `,
  `and ${percent(check.usual_share, 0)} of all steps.`, !check.holds && check.words.length > 0 && ` Here it goes with ${quoted(check.words)}.`);

const example = (found, feature, digits = 1) => h("div.example", h("span.soft", fixed(found.activation, digits)), h("div",
  found.question && h("div.context", rich(found.question)),
  found.earlier && h("div.context", found.step > 1 && "… ", rich(found.earlier)),
  h("div", rich(found.text), " ", h("small", traceLink(found.trace, found.id, found.step, feature)))));

const relatedPanel = (title, related) => related.length > 0 && h("div", h("h2", title),
  table(["Feature|left", "On", "Usually"], related.map((other) => [featureLink(other.feature), percent(other.share, 0), percent(other.usual_share, 0)])));

// The panel of a behaviour, which has no patterns. Its steps here are those in which it is the strongest behaviour.
function behaviourPanel({ behaviour }) {
  const listed = (shares, name) => commonest(shares).filter(([, share]) => share >= 0.05).map(([key, share], at) => [at > 0 && ", ", name(key), ` ${percent(share, 0)}`]);
  const row = (title, shares, name = String) => listed(shares, name).length > 0 && [title, listed(shares, name)];
  return h("div", h("h2", "What its steps do"), h("p.soft", `Of the ${count(behaviour.steps)} steps in which it was the strongest behaviour when it was named.`),
    terms(row("Moves", behaviour.moves), row("Marks", behaviour.marks), row("They open with", behaviour.openings, (words) => quoted([words])),
      behaviour.follows.length > 0 && ["Take care", h("span.bad", `It follows ${behaviour.follows.join(" and ")}, and not only what a step does.`)]));
}

function featureView(name) {
  const feature = /^\d+$/.test(name) && data.features[name];
  if (!feature) return missing(`There is no feature ${name}. They are 0 to ${data.features.length - 1}.`);
  const { number, behaviour, score, label_score: labelScore } = feature;
  const kinds = [feature.group, feature.lexical && "lexical", feature.always_on && "always on", feature.dead && "dead"].filter(Boolean);
  const [comparison] = data.comparisons, difference = comparison?.differences.find((row) => row.feature === number && row.significant);
  return [
    h("h1", h("span.soft", `${number} `), feature.label ?? "Unlabelled"),
    h("p.soft", feature.label_source, feature.category && [" · ", link(url("features", { category: feature.category }), feature.category)],
      kinds.map((kind) => [" · ", link(url("features", { kind }), kind)]),
      !feature.dead && [" · ", link(url("steps", { feature: number }), "steps"), " and ", link(url("traces", { q: `feature:${number}` }), "traces"), " that have it"],
      feature.cluster != null && feature.cluster !== number && [" · labelled like ", featureLink(feature.cluster)]),
    feature.label_check && labelCheck(feature.label_check),
    feature.dead ? h("p", "It is active in none of the steps that patterns were fitted to.") : [
      tiles([percent(feature.rate), "of steps have it", `typically at ${fixed(feature.typical, 1)} of ${fixed(feature.maximum, 1)}`],
        score?.firings && [fixed(score.f1), "pattern F1", `always on ${fixed(score.always_on_f1)}; best word ${fixed(score.word_f1)}`],
        score?.firings && [fixed(score.precision), "precision", `recall ${fixed(score.recall)}, on ${count(score.firings)} held-out firings`],
        behaviour?.fit != null && [percent(behaviour.held_out_fit ?? behaviour.fit, 0), `of its ${behaviour.held_out_fit == null ? "" : "held-out "}steps fit the name`, `${percent(behaviour.usual_fit, 0)} of all steps do`],
        labelScore && [percent(labelScore.accuracy, 0), "label accuracy", `${percent(labelScore.shuffled_accuracy, 0)} with another label`]),
      difference && h("p", "It ", link(url(`examples/${rowKey(difference)}`), `separates the traces by ${comparison.by}`),
        `: ${percent(difference.rate_a)} of steps in ${sideName(comparison, comparison.a)}, against ${percent(difference.rate_b)} in ${sideName(comparison, comparison.b)}.`),
      h("div.columns", behaviour ? behaviourPanel(feature) : !isBehaviour(number) && patternPanel(feature), histogramPanel(feature)),
      behaviour?.typical_steps.length > 0 && [h("h2", "Typical steps"), h("p.soft", "Its strongest, each from another question."),
        behaviour.typical_steps.map((found) => example({ ...found, question: null, earlier: null }, number))],
      h("h2", "Steps"),
      h("p.soft", "The strongest, then some from across its range, each after its question and the step before.", !isBehaviour(number) && " The tokens that set it off are marked.",
        data.most_examples && ` To keep the file small, it has ${data.most_examples} for each feature.`),
      feature.examples.map((found) => example(found, number, behaviour ? 2 : 1)),
      h("div.columns", relatedPanel("In the same step", feature.companions), relatedPanel("In the next step", feature.successors)),
    ],
  ];
}

// One feature's page.

const SYMBOLS = { start: "start", end: "end", any: "any token" };

// The patterns as a tree, merged where they begin alike.
function patternGraph(patterns) {
  const root = { children: new Map() };
  for (const own of patterns) {
    const tokens = own.tokens.map((token) => (token === null ? "any" : JSON.stringify(token)));
    let node = root;
    for (const key of [own.at_start && "start", ...tokens, own.at_end && "end"].filter(Boolean)) {
      if (!node.children.has(key)) node.children.set(key, { children: new Map() });
      node = node.children.get(key);
    }
    node.activation = own.activation;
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

function patternPanel(own) {
  const sorted = own.patterns.toSorted((a, b) => b.activation - a.activation), [first, rest] = [sorted.slice(0, 8), sorted.slice(8)];
  return h("div", h("h2", "Patterns"),
    sorted.length ? [h("p.soft", "Read along a branch. A shaded token ends a pattern, with the activation that it predicts."), patternGraph(first)]
      : h("p.soft", own.searched ? "No run of tokens predicts it." : ["None were searched for. ", code("ssae explain"), " with more minutes finds them."]),
    rest.length > 0 && h("details", h("summary", `${rest.length} weaker ones`), patternGraph(rest)));
}

function histogramPanel(own) {
  const most = Math.log1p(Math.max(...own.histogram, 1)), bins = own.histogram.length;
  return h("div", h("h2", "Activations"),
    h("p.soft", `Steps by activation, on a log scale. It counts as on above ${percent(data.summary.threshold, 0)} of its largest.`),
    h("div.histogram", { role: "img", "aria-label": `Steps in each tenth of its range: ${own.histogram.join(", ")}` },
      own.histogram.map((steps, at) => h("div", { class: (at + 1) / bins <= data.summary.threshold && "weak" },
        count(steps), h("i", { style: `height: ${(6.5 * Math.log1p(steps)) / most}rem` })))),
    h("div.ends", h("span", "0"), h("span", fixed(own.maximum, 1))));
}

const example = (own, feature, digits = 1) => h("div.example", h("span.soft", fixed(own.activation, digits)), h("div",
  own.question && h("div.context", rich(own.question)),
  own.earlier && h("div.context", own.step > 1 && "… ", rich(own.earlier)),
  h("div", rich(own.text), " ", h("small", traceLink(own.trace, own.id, own.step, feature)))));

const relatedPanel = (title, related) => related.length > 0 && h("div", h("h2", title),
  table(["Feature|left", "On", "Usually"], related.map((own) => [featureLink(own.feature), percent(own.share, 0), percent(own.usual_share, 0)])));

function featureView(name) {
  const own = /^\d+$/.test(name) && data.features[name];
  if (!own) return missing(`There is no feature ${name}. They are 0 to ${data.features.length - 1}.`);
  const { number, score, label_score: labelScore } = own;
  const kinds = [own.role && "role", own.lexical && "lexical", own.always_on && "always on", own.dead && "dead"].filter(Boolean);
  const difference = data.comparison?.differences.find((row) => row.feature === number && row.significant);
  return [
    h("h1", h("span.soft", `${number} `), own.label ?? "Unlabelled"),
    h("p.soft", own.label_source, own.category && [" · ", link(url("features", { category: own.category }), own.category)],
      kinds.map((kind) => [" · ", link(url("features", { kind }), kind)]),
      !own.dead && !data.live && [" · ", link(url("traces", { q: `feature:${number}` }), "traces that have it")],
      own.cluster != null && own.cluster !== number && [" · labelled like ", featureLink(own.cluster)]),
    own.dead ? h("p", "It is active in none of the steps that patterns were fitted to.") : [
      tiles([percent(own.rate), "of steps have it", `typically at ${fixed(own.typical, 1)} of ${fixed(own.maximum, 1)}`],
        score?.firings && [fixed(score.f1), "pattern F1", `always on ${fixed(score.always_on_f1)}; best word ${fixed(score.word_f1)}`],
        score?.firings && [fixed(score.precision), "precision", `recall ${fixed(score.recall)}, on ${count(score.firings)} held-out firings`],
        labelScore && [percent(labelScore.accuracy, 0), "label accuracy", `${percent(labelScore.shuffled_accuracy, 0)} with another label`]),
      difference && h("p", "It ", link(url("compare"), "separates the two sets"), `: ${percent(difference.rate_a)} against ${percent(difference.rate_b)} of steps.`),
      h("div.columns", patternPanel(own), histogramPanel(own)),
      h("h2", "Steps"),
      h("p.soft", "The strongest, then some from across its range, each after its question and the step before. The tokens that set it off are marked.",
        data.most_examples && ` To keep the file small, it has ${data.most_examples} for each feature.`),
      own.examples.map((found) => example(found, number)),
      h("div.columns", relatedPanel("In the same step", own.companions), relatedPanel("In the next step", own.successors)),
    ],
  ];
}

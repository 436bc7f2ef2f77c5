// What was run, and how well it went.

function figure(name, description) {
  const src = data.figures[name] && `data:image/svg+xml;base64,${data.figures[name]}`;
  return src && h("figure", h("img", { src, alt: description }),
    h("figcaption", h("a", { href: src, download: `${name}.svg`, "aria-label": `Save as SVG: ${description}` }, "Save as SVG")));
}

function reconstructionSection() {
  const evaluation = data.evaluation;
  const row = (name, part) => [name, ...[part.nll, part.nll_shuffled_code, part.nll_backbone].map((value) => fixed(value, 3))];
  const decoded = data.traces.flatMap((trace) => {
    const step = (trace.steps ?? []).findLastIndex((step) => step.reconstruction != null);
    return step < 0 ? [] : [[trace, step, trace.steps[step]]];
  });
  return [
    h("h2", "Does the code hold the step?"),
    h("p", `The step is written again from its context and its code, for ${count(evaluation.steps)} steps of ${data.evaluated_on}. `,
      "NLL is the error in nats per token: it should be far lower with the step's own code, above all on new tokens."),
    table(["|left", "Own code", "Another step's code", "Backbone alone"], [
      row("NLL", evaluation), row("on tokens that the context has", evaluation.in_context), row("on new tokens", evaluation.not_in_context),
      ["Token accuracy", percent(evaluation.token_accuracy), percent(evaluation.token_accuracy_shuffled_code), ""],
      ["Exact match", percent(evaluation.exact_match), percent(evaluation.exact_match_shuffled_code), ""]]),
    decoded.slice(0, 3).map(([trace, number, step]) => terms(
      ["Step", [rich(step.rich ?? step.text), " ", h("small", traceLink(trace.number, trace.id, number))]],
      ["From its code", rich(step.reconstruction)])),
  ];
}

function trainingSection() {
  const curves = Object.keys(data.figures).filter((name) => name.startsWith("training-"));
  return curves.length > 0 && [
    h("h2", "Training"),
    h("p", "NLL should fall while L1 settles on its target. The controller raises the sparsity weight while L1 is above it."),
    h("div.curves", curves.map((name) => figure(name, `${spaced(name.slice(9))} by update`))),
  ];
}

function patternSection() {
  const summary = data.summary, groups = { all: summary.scores, lexical: summary.lexical_scores, other: summary.other_scores };
  const failed = data.features.filter(labelFails).length;
  const rows = Object.entries(groups).filter(([, scores]) => scores).map(([name, scores]) => [
    link(url("features", { kind: { all: "live", other: "not lexical" }[name] ?? name, sort: "best pattern F1" }), name),
    count(scores.features), percent(scores.activation_share, 0), fixed(scores.f1), fixed(scores.word_f1), fixed(scores.always_on_f1)]);
  return [
    h("h2", "Can the features be read?"),
    h("p", `F1 says how well a feature's token patterns predict it, on ${count(summary.held_out_steps)} steps of questions that they `,
      "were not fitted to. Compare it with always saying “on”. One word explains a lexical feature.",
      data.labels_came_with_model && " Labels, patterns and these scores came with the model; rates and the first examples are this run's.",
      failed > 0 && [" ", link(url("features", { kind: "label fails here" }), `${count(failed)} labels`), " do not hold on these traces, and are not shown."],
      summary.unsearched > 0 && ` The time budget left ${summary.unsearched} features without a search for patterns.`),
    rows.length ? table(["Features|left", "Scored", "Of all activation", "Pattern F1", "Best word", "Always on"], rows)
      : h("p.soft", "No feature is on in 10 held-out steps, so there are no scores."),
    h("h3", "What they are about"),
    h("p", `Each label is put in a category ${summary.labeller ? `by ${summary.labeller}` : "by rules on its words, so read the shares as rough"}: `,
      summary.taxonomy.map(({ category }, at) => [at > 0 && ", ", link(url("features", { category }), category)]), "."),
    figure("taxonomy", "Each category's share of the features and of their activation"),
  ];
}

function probeTable(target) {
  const kinds = [...new Set(target.rows.map((row) => row.probe))].filter((kind) => kind !== "none");
  const rows = [...Map.groupBy(target.rows, (row) => row.input)].map(([input, found]) => Object.assign([
    spaced(input),
    ...(kinds.length ? kinds : ["none"]).map((kind) =>
      estimate(found.find((row) => [kind, "none"].includes(row.probe))?.metrics[target.headline], 2)),
  ], { leading: input === "code" }));
  const better = new Set(target.rows.filter((row) => row.code_lead?.high < 0).map((row) => spaced(row.input)));
  return h("div", h("h3", `${spaced(target.target)} `, h("small", `${spaced(target.headline)}; from ${target.labels}`)),
    table(["Input|left", ...(kinds.length ? kinds : [""])], rows),
    better.size > 0 && h("p", `Better than the code: ${[...better].join(", ")}.`));
}

function probeSection() {
  const probing = data.probing, located = probing?.checkers[0]?.first_errors;
  return [h("h2", "What can be read off a code?"), !probing ? h("p.soft", "This run has no probes. ", code("ssae probe"), " adds them.") : [
    h("p", `A small classifier predicts a property of the step from its code, and from each baseline. It is scored on ${probing.scored_on}. `,
      "The code tells something only where it beats the baselines; intervals are 95%."),
    figure("probes", "Each input's score on each target"),
    foldout("probes", "The same as tables", () => h("div.columns", probing.tables.map(probeTable))),
    probing.checkers.length > 0 && [
      h("h3", "Finding wrong steps"),
      h("p", `The last row gives the P(correct) in the traces. It learned from ${probing.checker_labels}, and may do worse on other `,
        "kinds of error. An AUROC of 0.5 is chance. Signals are position, log-probabilities and an arithmetic check."),
      table(["Input|left", ...(located ? ["AUROC of steps", "First wrong step, F1"] : ["AUROC"])], probing.checkers.map((row, at) => Object.assign(
        [row.input, estimate(row.auroc, 2), ...(located ? [estimate(row.first_errors.f1, 1)] : [])], { leading: at === probing.checkers.length - 1 })))],
  ]];
}

function votingSection() {
  const voting = data.voting;
  return voting && [
    h("h2", "Voting"),
    h("p", `Weighting solutions by the checker's scores changes the majority's answer to ${voting.changed} of ${count(voting.questions)} `,
      "questions. ", voting.accuracy ? "It helps only if the interval of its gain lies above zero." : "There are no gold answers to judge that by."),
    voting.notes.map((note) => h("p", note)),
    voting.accuracy && [
      table(["Method|left", "Accuracy, %", "Over the majority"], voting.accuracy.methods.map((row) => Object.assign(
        [row.name, estimate(row.accuracy, 1), estimate(row.gain, 1, signed)], { leading: row.name === "probe-guided" }))),
      figure("voting", "Accuracy against the number of samples")],
  ];
}

function overviewView(_, query) {
  const { store, evaluation, summary, config, training } = data;
  return [
    h("h1", data.name), data.checker && verdictSection(),
    data.statistics && [
      h("p", `${count(store.steps)} `, link(url("steps"), "steps"), ` in ${count(store.traces)} `, link(url("traces"), "traces"),
        ". A classifier names each step's move, and makes mistakes, so read the examples behind a finding."),
      !data.checker && verdictSection(), firstRibbons(), findingsSections(query), h("h2.part", "The model that read them")],
    h("p", `Each of ${count(store.steps)} reasoning steps, in ${count(store.traces)} `, link(url("traces"), "traces"),
      ", has a sparse code: a few of ", link(url("features"), `${count(store.features)} features`),
      data.decodes ? ", which say what the step adds to the question and the steps before it." : ", which say what the step does."),
    h("p.soft", `${config.architecture ? `The ${config.architecture} architecture` : "A model"} on ${store.backbone}`,
      training?.epochs > 0 && `, trained on ${count(training.training_steps)} steps for ${fixed(training.epochs, 1)} epochs`, `. ssae ${data.version}.`),
    tiles(
      evaluation && [fixed(evaluation.nll), "NLL with the code", `${fixed(evaluation.nll_backbone)} from the backbone alone`],
      evaluation && [fixed(evaluation.l0, 0), "features a step", `L1 ${fixed(evaluation.l1)}; ${percent(evaluation.dead, 0)} unused in these steps`],
      summary.scores && [fixed(summary.scores.f1), "pattern F1", `${fixed(summary.scores.always_on_f1)} for always on`]),
    evaluation && reconstructionSection(), trainingSection(), data.decodes && patternSection(), (data.probing || !data.statistics) && probeSection(), votingSection(),
  ];
}

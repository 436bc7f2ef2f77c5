// The model that read the traces, and how well it does.

function figure(name, description) {
  const src = data.figures[name] && `data:image/svg+xml;base64,${data.figures[name]}`;
  return src && h("figure", h("img", { src, alt: description }),
    h("figcaption", h("a", { href: src, download: `${data.name}-${name}.svg`, "aria-label": `Save as SVG: ${description}` }, "Save as SVG")));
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
    table("reconstruction", ["Measure|left", "Own code", "Another step's code", "Backbone alone"], [
      row("NLL", evaluation), row("on tokens that the context has", evaluation.in_context), row("on new tokens", evaluation.not_in_context),
      ["Token accuracy", percent(evaluation.token_accuracy), percent(evaluation.token_accuracy_shuffled_code), ""],
      ["Exact match", percent(evaluation.exact_match), percent(evaluation.exact_match_shuffled_code), ""]]),
    decoded.slice(0, 3).map(([trace, number, step]) => terms(
      ["Step", [textOf(step), " ", h("small", traceLink(trace.number, trace.id, number))]],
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

// Means over the features whose patterns were searched for and scored.
function patternRows() {
  const scored = data.features.filter(isScored);
  const groups = [["all", "live", scored], ["lexical", "lexical", scored.filter(({ lexical }) => lexical)],
    ["other", "not lexical", scored.filter(({ lexical }) => !lexical)]];
  return groups.filter(([, , features]) => features.length).map(([name, kind, features]) => [
    link(url("features", { kind, sort: "best pattern F1" }), name), features.length,
    ...["f1", "word_f1", "always_on_f1"].map((key) => fixed(sum(features.map(({ score }) => score[key])) / features.length))]);
}

function patternSection() {
  const { summary } = data, failed = data.features.filter(labelFails).length, rows = patternRows();
  return [
    h("h2", "Can the features of words be read?"),
    rows.length > 0 && [
      h("p", `F1 says how well a feature's token patterns predict it, on ${count(summary.held_out_steps)} steps of questions that they were not fitted to. `,
        data.labels_came_with_model && "Those were other traces than these. ", "Compare it with always saying “on”. One word explains a lexical feature."),
      table("scores of patterns", ["Features|left", "Scored", "Pattern F1", "Best word", "Always on"], rows)],
    h("p.soft", !rows.length && "No feature has patterns that could be scored. ",
      summary.unsearched > 0 && [`${counted(summary.unsearched, "feature")} had no search for patterns, and so no score; `, code("ssae explain"), " with more minutes gives them one. "],
      failed > 0 && [link(url("features", { kind: "label fails here" }), counted(failed, "label")), " did not hold on these traces. No page shows those as names."]),
    h("h3", "What they are about"),
    h("p", `Each label is put in a category ${summary.labeller ? `by ${summary.labeller}` : "by rules on its words, so read the shares as rough"}: `,
      summary.taxonomy.map(({ category }, at) => [at > 0 && ", ", link(url("features", { category }), category)]), "."),
    figure("taxonomy", "Each category's share of the features and of their activation"),
  ];
}

const inputName = (input) => spaced(input).replace("signals", data.probing?.settings.codes_only ? "arithmetic" : "log-probabilities, arithmetic")
  .replace("concerns", "oddities in the text");

function probeTable(target) {
  const kinds = [...new Set(target.rows.map((row) => row.probe))].filter((kind) => kind !== "none");
  const rows = [...Map.groupBy(target.rows, (row) => row.input)].map(([input, found]) => Object.assign([
    inputName(input),
    ...kinds.map((kind) =>
      estimate(found.find((row) => [kind, "none"].includes(row.probe))?.metrics[target.headline], 2)),
  ], { leading: input === "code" }));
  const better = new Set(target.rows.filter((row) => row.code_lead?.high < 0).map((row) => inputName(row.input)));
  return h("div", h("h3", `${spaced(target.target)} `, h("small", `${spaced(target.headline)}; from ${target.labels}`)),
    table(`probes of ${target.target} from ${target.labels}`, ["Input|left", ...kinds], rows),
    better.size > 0 && h("p", `Better than the code: ${[...better].join(", ")}.`));
}

function probeSection() {
  const probing = data.probing, located = probing?.checkers[0]?.first_errors;
  return [h("h2", "What can be read off a code?"), !probing ? h("p.soft", "This run has no probes. ", code("ssae probe"), " adds them.") : [
    !probing.tables.length ? h("p.soft", "No property of the steps was probed.") : [
      h("p", `A small classifier predicts a property of the step from its code, and from each baseline. It is scored on ${probing.scored_on}. `,
        "The code tells something only where it beats the baselines; intervals are 95%."),
      figure("probes", "Each input's score on each target"),
      foldout("probes", "The same as tables", () => h("div.columns", probing.tables.map(probeTable)))],
    probing.checkers.length > 0 && [
      h("h3", "Finding wrong steps"),
      h("p", `The last row gives the P(correct) in the traces. It learned from ${probing.checker_labels}, and may do worse on other `,
        "kinds of error. An AUROC of 0.5 is chance."),
      table("finding wrong steps", ["Input|left", ...(located ? ["AUROC of steps", "First wrong step, F1"] : ["AUROC"])], probing.checkers.map((row, at) => Object.assign(
        [inputName(row.input), estimate(row.auroc, 2), ...(located ? [estimate(row.first_errors.f1, 1)] : [])], { leading: at === probing.checkers.length - 1 })))],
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
      table("voting", ["Method|left", "Accuracy, %", "Over the majority"], voting.accuracy.methods.map((row) => Object.assign(
        [row.name, estimate(row.accuracy, 1), estimate(row.gain, 1, signed)], { leading: row.name === "probe-guided" }))),
      figure("voting", "Accuracy against the number of samples")],
  ];
}

function modelSections() {
  const { store, evaluation, config, training } = data;
  return [
    h("h2.part", "The model that read them"),
    h("p", "Each step has a sparse code: a few of ", link(url("features"), counted(store.features, "feature")),
      data.decodes ? ", which say what the step adds to the question and the steps before it." : ", which say what the step does."),
    h("p.soft", `${config.architecture ? `The ${config.architecture} architecture` : "A model"} on ${store.backbone}`,
      training?.epochs > 0 && `, trained on ${count(training.training_steps)} steps for ${fixed(training.epochs, 1)} epochs`, `. ssae ${data.version}.`),
    evaluation && tiles(
      [fixed(evaluation.nll), "NLL with the code", `${fixed(evaluation.nll_backbone)} from the backbone alone`],
      [fixed(evaluation.l0, 0), "features a step", `L1 ${fixed(evaluation.l1)}; ${percent(evaluation.dead, 0)} unused in these steps`]),
    evaluation && reconstructionSection(), trainingSection(), data.decodes && patternSection(),
    (data.probing || !data.statistics) && probeSection(), votingSection(),
  ];
}

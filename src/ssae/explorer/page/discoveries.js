// What `ssae discover` found in these traces.

const OPEN_DISCOVERIES = 4, OPEN_NOVELTIES = 2, STEPS_A_DISCOVERY = 3;

const NAME_SOURCES = {
  "model-labelled": "A language model named it.", concept: "It has the name of the nearest concept.",
  "rule-derived": "It is named by what its steps share.", quoted: "No name fits, so its most typical step stands for it.",
};

const survival = (matched, where) => (!matched ? `cannot be tested ${where}` : matched.survives ? `holds ${where}` : `is not shown ${where}`);

function contrastBars(contrast) {
  const most = Math.max(contrast.rate, contrast.other_rate) || 1;
  const bar = (side, rate, traceRate) => [
    h("span", side), h("span", h("i", { style: `width: ${100 * rate / most}%` })),
    h("span", `${percent(rate)} of steps`, h("small", `, in ${percent(traceRate, 0)} of traces`))];
  return [
    h("div.bars", bar(contrast.side, contrast.rate, contrast.trace_rate), bar(contrast.other, contrast.other_rate, contrast.other_trace_rate)),
    h("p.soft", h("small", `q is ${qText(contrast.q)}. It ${survival(contrast.length_matched, "among traces of like length")}, `,
      `and ${survival(contrast.paired, "among traces of one question")}.`))];
}

const discoveredFeature = (found) => h("div.card",
  h("h3", `${found.number}. ${found.name} `, h("small", `${percent(found.rate)} of steps, in ${counted(found.questions, "question")}`)),
  h("p.soft", h("small", NAME_SOURCES[found.name_source])),
  found.contrast && contrastBars(found.contrast),
  found.typical_steps.slice(0, STEPS_A_DISCOVERY).map((step) => h("div.found", quotedStep(step))),
  found.concept != null && h("p.soft", h("small", "The model's nearest feature is ", featureLink(found.concept), ".")));

const predictionTable = ({ target, prediction }) => [
  h("p", `How well ${target} can be predicted, on ${prediction.scored_on}. An AUROC of 0.5 is chance, and 1 is perfect.`),
  table(`predicting ${target}`, ["From|left", "AUROC"], Object.entries(prediction.aurocs).map(([input, auroc]) =>
    Object.assign([input === "features" ? counted(prediction.features, "feature") : input, estimate(auroc, 2)], { leading: input === "features" })))];

const strangest = ({ strange_traces: traces, strange_steps: steps }) => [
  traces.length > 0 && h("h3", "Traces"),
  traces.map(({ reason, step }) => h("div.found", h("div.context", reason), quotedStep(step))),
  steps.length > 0 && h("h3", "Steps"),
  steps.map(({ reason, step }) => h("div.found", h("div.context", reason), quotedStep(step)))];

function discoverySection(discovery, at) {
  const { features, target } = discovery, open = at > 0 ? 0 : target ? OPEN_DISCOVERIES : OPEN_NOVELTIES, rest = features.slice(open);
  return h("section", { "aria-label": "Discoveries" },
    h("h2", target ? `What goes with ${target}` : "What the model has no feature for"), h("p", discovery.headline),
    discovery.thinking_only && h("p.soft", "Only the steps of the thinking were counted."),
    h("div.cards", features.slice(0, open).map(discoveredFeature)),
    rest.length > 0 && foldout(`found${at}`, open ? `${rest.length} more` : counted(rest.length, "finding"), () => h("div.cards", rest.map(discoveredFeature))),
    features.some(({ contrast }) => contrast) && h("p.soft", h("small",
      "Findings are chosen on some questions and tested on others. q is the lowest false discovery rate at which one still counts.")),
    discovery.prediction && foldout(`prediction${at}`, `How well ${target} can be predicted`, () => predictionTable(discovery)),
    at === 0 && discovery.strange_traces.length + discovery.strange_steps.length > 0
      && foldout("strangest", "The strangest traces and steps", () => strangest(discovery)));
}

// Those with a target open the report. What is merely new to the model follows the comparisons.
const discoverySections = (hasTarget) => data.discoveries.map((found, at) => (found.target != null) === hasTarget && discoverySection(found, at));

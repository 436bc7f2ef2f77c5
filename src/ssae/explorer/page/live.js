// What only `ssae serve` can do under a step: steer it, and find similar ones.

const FIRST_SLIDERS = 8;

const requestFor = (trace, number) => ({ question: trace.question, steps: trace.steps.slice(0, number + 1).map(({ text }) => text) });

// The step keeps its list, and the URL says that it is open, so that Back finds it as it was.
function similarPanel(trace, number) {
  const step = trace.steps[number], list = h("div.similar"), key = `similar${number}`;
  const row = (near) => h("div.example", h("span.soft", fixed(near.similarity)), h("div", quotedStep(near),
    near.features.length > 0 && h("div.chips", near.features.map((feature) => chip(step, feature)))));
  const rows = () => (step.similar.length
    ? [h("p.soft", "Ranked as by ", code("ssae find --like"), ", each with the features that make it alike."), step.similar.map(row)]
    : "No other step is like it.");
  const find = () => showWhenReady(list, async () => {
    step.similar ??= await ask("similar", { ...requestFor(trace, number), trace: trace.number });
    return rows();
  });
  if (address().query.has(key)) {
    if (step.similar) show(list, rows());
    else find();
  }
  const onclick = () => {
    remember({ [key]: 1 });
    find();
  };
  return [h("p", h("button", { onclick }, "Find similar steps")), list];
}

// Sliders are in activations, like every page. The decoder reads the code, which is those divided by the step's norm.
function steeringPanel(trace, number) {
  const step = trace.steps[number], output = h("output.steered", "Decoding…"), sliders = h("div.sliders"), inputs = new Map();
  const isRead = (feature) => data.features[feature] && groupOf(feature) !== "concept", read = step.features.filter(isRead);
  const key = `set${number}`, pairs = [...(address().query.get(key) ?? "").matchAll(/(\d+)_(\d+(?:\.\d+)?)/g)];
  const set = Object.fromEntries(pairs.filter(([, feature]) => isRead(feature)).map(([, feature, value]) => [feature, Number(value)]));
  const original = (feature) => step.activations[step.features.indexOf(feature)] ?? 0;
  const resetAll = h("button", { onclick: () => change(() => Object.keys(set).forEach((feature) => delete set[feature])) }, "Reset all");
  let isBusy = false, isStale = false;

  // One request at a time: moves that come meanwhile are sent together.
  async function decode() {
    isStale = true;
    if (isBusy) return;
    for (isBusy = true; isStale;) {
      isStale = false;
      const values = Object.fromEntries(Object.entries(set).map(([feature, activation]) => [feature, activation / (step.norm || 1)]));
      await showWhenReady(output, async () => textOf(await ask("decode", { ...requestFor(trace, number), set: values })));
    }
    isBusy = false;
  }

  function showValues() {
    for (const [feature, { input, shown, reset }] of inputs) {
      shown.textContent = fixed((input.value = set[feature] ?? original(feature)));
      reset.disabled = !(feature in set);
    }
    resetAll.disabled = !Object.keys(set).length;
  }

  function change(edit) {
    edit();
    showValues();
    remember({ [key]: Object.entries(set).map((pair) => pair.join("_")).join("-") });
    decode();
  }

  function slider(feature) {
    if (!inputs.has(feature)) {
      const oninput = ({ target }) => change(() => (set[feature] = Number(target.value)));
      const input = h("input", { type: "range", min: 0, max: Math.max(step.norm, 2 * original(read[0]), 1), step: 0.01, oninput, "aria-label": featureName(feature) });
      const onclick = () => {
        change(() => delete set[feature]);
        input.focus();
      };
      inputs.set(feature, { input, shown: h("span"), reset: h("button.save", { onclick, "aria-label": `Reset ${featureName(feature)}` }, "Reset") });
      sliders.append(featureLink(feature), ...Object.values(inputs.get(feature)));
      showValues();
    }
    return inputs.get(feature).input;
  }

  function add({ target }) {
    const feature = /^\d+(?= |$)/.exec(target.value);
    if (!feature || !data.features[feature[0]]) return;
    target.setCustomValidity(isRead(feature[0]) ? "" : "The decoder does not read concept features, so they have no sliders.");
    if (!target.reportValidity()) return;
    target.value = "";
    slider(Number(feature[0])).focus();
  }

  if (!document.querySelector("#names")) {
    const offered = data.features.filter((feature) => isRead(feature.number) && !feature.dead);
    document.body.append(h("datalist", { id: "names" }, offered.map((feature) => h("option", { value: featureName(feature.number) }))));
  }
  [...read.slice(0, FIRST_SLIDERS), ...Object.keys(set).map(Number)].forEach(slider);
  decode();
  return [h("h3", "The step, decoded from its code"), output, sliders,
    h("div.controls", h("label", "Add a slider", h("input", { type: "search", list: "names", placeholder: "Label or number", onchange: add })), resetAll)];
}

const livePanel = (trace, number) => h("div", data.decodes && steeringPanel(trace, number), similarPanel(trace, number));

// What only `ssae serve` can do: analyse a pasted trace, steer a step, and find similar ones.

async function ask(route, body) {
  const request = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${route}`, request).catch(() => {
    throw new Error("The server does not answer. Is ssae serve still running?");
  });
  if (response.ok) return response.json();
  throw new Error((await response.json().catch(() => ({}))).error ?? "The server failed. Its terminal says why.");
}

async function showWhenReady(node, work) {
  node.setAttribute("aria-busy", true);
  show(node, await work().catch((error) => h("span.bad", { role: "alert" }, error.message)));
  node.removeAttribute("aria-busy");
}

function livePanel(trace, number) {
  const step = trace.steps[number], place = { question: trace.question, steps: trace.steps.slice(0, number + 1).map((earlier) => earlier.text) };
  const output = h("output.steered", "Decoding…"), sliders = h("div.sliders"), similar = h("div.similar"), set = {}, inputs = new Map();
  let isBusy = false, isStale = false;

  // One request at a time: moves that come meanwhile are sent together.
  async function decode() {
    isStale = true;
    if (isBusy) return;
    for (isBusy = true; isStale;) {
      isStale = false;
      await showWhenReady(output, async () => rich((await ask("decode", { ...place, set })).rich));
    }
    isBusy = false;
  }

  function slider(feature) {
    if (!inputs.has(feature)) {
      const value = step.values[step.features.indexOf(feature)] ?? 0, shown = h("span", fixed(value));
      const oninput = ({ target }) => {
        shown.textContent = fixed(set[feature] = Number(target.value));
        decode();
      };
      inputs.set(feature, h("input", { type: "range", min: 0, max: Math.max(1, 2 * step.values[0] || 0), step: 0.01, value, oninput, "aria-label": featureName(feature) }));
      sliders.append(featureLink(feature), inputs.get(feature), shown);
    }
    return inputs.get(feature);
  }

  function add({ target }) {
    const feature = /^\d+(?= |$)/.exec(target.value);
    if (!feature || !data.features[feature[0]]) return;
    target.value = "";
    slider(Number(feature[0])).focus();
  }

  const findSimilar = () => showWhenReady(similar, async () => {
    const found = await ask("similar", place);
    return found.length ? found.map((near) => example({ ...near, activation: near.similarity }, null, 2)) : "No other step shares a feature with it.";
  });
  if (!document.querySelector("#names")) {
    document.body.append(h("datalist", { id: "names" }, data.features.map((feature) => !feature.dead && h("option", { value: featureName(feature.number) }))));
  }
  step.features.slice(0, 8).forEach(slider);
  decode();
  return h("div", h("h3", "The step, decoded from its code"), output, sliders,
    h("div.controls", h("label", "Add a slider", h("input", { type: "search", list: "names", placeholder: "Label or number", onchange: add })),
      h("button", { onclick: findSimilar }, "Find similar steps")), similar);
}

const pasted = { question: "", solution: "", trace: null };

function analyseView(_, query) {
  const result = h("div", pasted.trace && traceBody(pasted.trace, "analyse", query));
  const field = (title, name, rows) =>
    h("label", title, h("textarea", { name, rows, required: true, oninput: ({ target }) => (pasted[name] = target.value) }, pasted[name]));
  const onsubmit = (event) => {
    event.preventDefault();
    showWhenReady(show(result, "Reading…"), async () => {
      pasted.trace = await ask("analyse", { question: pasted.question, solution: pasted.solution });
      return traceBody(pasted.trace, "analyse", new URLSearchParams());
    });
  };
  return [h("h1", "Analyse a trace"), h("p", "The solution is split into steps as a file's would be. Nothing is stored."),
    h("form", { onsubmit }, field("Question", "question", 2), field("Solution", "solution", 6), h("button", "Analyse")), result];
}

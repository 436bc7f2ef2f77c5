// What only `ssae serve` can do: analyse a pasted trace, steer a step, and find similar ones.

async function ask(route, body) {
  const request = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${route}`, request).catch(() => {
    document.querySelector("#gone").hidden = false;
    throw new Error("The server does not answer. Is ssae serve still running?");
  });
  if (response.ok) return response.json();
  throw new Error((await response.json().catch(() => ({}))).error ?? "The server failed. Its terminal says why.");
}

function watchServer() {
  const knock = () => fetch(".", { method: "HEAD" }).then(() => true, () => false);
  setInterval(async () => document.hidden || (document.querySelector("#gone").hidden = await knock()), 3000);
}

async function showWhenReady(node, work) {
  node.setAttribute("aria-busy", true);
  show(node, await work().catch((error) => h("span.bad", { role: "alert" }, error.message)));
  node.removeAttribute("aria-busy");
}

function livePanel(trace, number) {
  const step = trace.steps[number], place = { question: trace.question, steps: trace.steps.slice(0, number + 1).map((earlier) => earlier.text) };
  const output = h("output.steered", "Decoding…"), sliders = h("div.sliders"), similar = h("div.similar"), inputs = new Map();
  const key = `set${number}`, pairs = [...(address().query.get(key) ?? "").matchAll(/(\d+)_(\d+(?:\.\d+)?)/g)];
  const set = Object.fromEntries(pairs.filter(([, feature]) => data.features[feature]).map(([, feature, value]) => [feature, Number(value)]));
  const original = (feature) => step.values[step.features.indexOf(feature)] ?? 0;
  const resetAll = h("button", { onclick: () => change(() => Object.keys(set).forEach((feature) => delete set[feature])) }, "Reset all");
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
      const input = h("input", { type: "range", min: 0, max: Math.max(1, 2 * step.values[0] || 0), step: 0.01, oninput, "aria-label": featureName(feature) });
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
    target.value = "";
    slider(Number(feature[0])).focus();
  }

  const findSimilar = () => showWhenReady(similar, async () => {
    const found = await ask("similar", place);
    return found.length ? found.map((near) => example({ ...near, activation: near.similarity }, null, 2)) : "No other step shares a feature with it.";
  });
  const findButton = h("button", { onclick: findSimilar }, "Find similar steps");
  if (!data.decodes) return h("div", findButton, similar);
  if (!document.querySelector("#names")) {
    document.body.append(h("datalist", { id: "names" }, data.features.map((feature) => !feature.dead && h("option", { value: featureName(feature.number) }))));
  }
  [...step.features.slice(0, 8), ...Object.keys(set).map(Number)].forEach(slider);
  decode();
  return h("div", h("h3", "The step, decoded from its code"), output, sliders,
    h("div.controls", h("label", "Add a slider", h("input", { type: "search", list: "names", placeholder: "Label or number", onchange: add })),
      resetAll, findButton), similar);
}

// The tab keeps the text, and the text that was last analysed, through reloads. Only the text is kept, since the next server
// on this port may have another model.
const pasted = { question: "", solution: "", sent: null };
let analysed = null;

function keepPasted(changes) {
  try {
    sessionStorage.setItem("ssae-pasted", JSON.stringify(Object.assign(pasted, changes)));
  } catch {
    Object.assign(pasted, changes); // The browser forbids storage, or the text is too long for it.
  }
}

async function analyseView() {
  try {
    Object.assign(pasted, JSON.parse(sessionStorage.getItem("ssae-pasted")));
  } catch {
    // The browser forbids storage.
  }
  const result = h("div"), analyse = () => showWhenReady(show(result, "Reading…"), async () => traceBody((analysed ??= await ask("analyse", pasted.sent))));
  const field = (title, name, rows) =>
    h("label", title, h("textarea", { name, rows, required: true, oninput: ({ target }) => keepPasted({ [name]: target.value }) }, pasted[name]));
  const begin = (changes) => {
    keepPasted(changes);
    analysed = null;
    viewKeys.clear();
    history.replaceState(null, "", url("analyse"));
  };
  const onsubmit = (event) => {
    event.preventDefault();
    begin({ sent: { question: pasted.question, solution: pasted.solution } });
    analyse();
  };
  const clear = () => {
    begin({ question: "", solution: "", sent: null });
    route();
  };
  if (analysed) await analyse();
  else if (pasted.sent) analyse().then(() => result.querySelector(".chosen")?.scrollIntoView());
  return [h("h1", "Analyse a trace"),
    h("p", "Paste a solution or a model's thinking, with or without its tags. It is split into steps as a file's would be. The server stores nothing, and this tab keeps the text until you close it."),
    h("form", { onsubmit }, field("Question", "question", 2), field("Solution", "solution", 6), h("button", "Analyse"), " ", h("button", { type: "button", onclick: clear }, "Clear")), result];
}

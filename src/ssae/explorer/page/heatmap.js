// Steps by features. A row is a strip of one SVG, so that hundreds of steps stay light and every label stays in view.

const HEAT_ROW = 17;

// The features that vary most over the trace, in the order in which they come up.
function heatRows(steps, chosen) {
  const rows = new Map();
  steps.forEach((step, at) => step.features.forEach((feature, place) => {
    if (!rows.has(feature)) rows.set(feature, new Float32Array(steps.length));
    rows.get(feature)[at] = step.values[place];
  }));
  const sum = (values, term) => values.reduce((total, value, at) => total + term(value, at), 0);
  const scored = [...rows].map(([feature, values]) => {
    const total = sum(values, (value) => value), squares = sum(values, (value) => value ** 2);
    const spread = squares - (steps.length > 1 ? total ** 2 / steps.length : 0);
    return { feature, values, spread: feature === chosen ? Infinity : spread, centre: sum(values, (value, at) => at * value ** 2) / squares };
  });
  return scored.sort((a, b) => b.spread - a.spread).slice(0, Math.min(6 + 2 * steps.length, 30)).sort((a, b) => a.centre - b.centre);
}

function heatMap(trace, chosen, choose) {
  const { steps } = trace, page = document.querySelector("main").clientWidth - 32;
  const cell = Math.max(2.5, Math.min(56, (page - Math.min(272, 0.38 * innerWidth)) / steps.length)), width = cell * steps.length;
  const rows = heatRows(steps, chosen), most = Math.max(...rows.map((row) => Math.max(...row.values)));
  const strip = (values, top, feature, name) => svg("svg", {
    width, height: HEAT_ROW, class: name, "aria-hidden": true,
    onclick: (event) => choose(Math.min(Math.floor((event.clientX - event.currentTarget.getBoundingClientRect().left) / cell), steps.length - 1), feature),
  }, [...values].map((value, at) => value > 0 && svg("rect", { x: at * cell, width: cell - (cell > 8), height: HEAT_ROW, opacity: value / top },
    svg("title", {}, `Step ${at}, ${fixed(value)}: ${steps[at].text.slice(0, 200)}`))));
  const every = [1, 2, 5, 10, 20, 50].find((stride) => stride * cell >= 28);
  return h("div.scroll", { tabindex: 0 }, h("div.heat",
    h("span.soft", "step"),
    svg("svg", { width, height: HEAT_ROW, class: "axis", "aria-hidden": true },
      steps.map((_, at) => at % every === 0 && (!at || width - (at + 0.5) * cell >= 13) && svg("text", { x: (at + 0.5) * cell, y: 12, "text-anchor": at || cell > 8 ? "middle" : "start" }, at))),
    steps.some((step) => step.score != null) && [h("span.soft", "chance that it is wrong"), strip(steps.map((step) => 1 - (step.score ?? 1)), 1, null, "doubt")],
    rows.map(({ feature, values }) => [h("span", { title: featureName(feature) }, featureLink(feature)), strip(values, most, feature)])));
}

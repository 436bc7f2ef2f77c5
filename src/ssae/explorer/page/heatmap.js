// Steps by features.

const HEAT_ROW = 17;

// The features that vary most over the trace, words last, in the order in which they come up.
function heatRows(steps, chosen) {
  const rows = new Map();
  steps.forEach((step, at) => step.features.forEach((feature, place) => {
    if (!rows.has(feature)) rows.set(feature, new Float32Array(steps.length));
    rows.get(feature)[at] = step.activations[place];
  }));
  const total = (values, term) => sum(values.map(term));
  const scored = [...rows].map(([feature, values]) => {
    const squares = total(values, (value) => value ** 2);
    const spread = squares - (steps.length > 1 ? sum(values) ** 2 / steps.length : 0);
    return { feature, values, spread: feature === chosen ? Infinity : spread, centre: total(values, (value, at) => at * value ** 2) / squares };
  });
  const most = Math.min(6 + 2 * steps.length, 30), widest = scored.sort((a, b) => b.spread - a.spread);
  const ofWholeSteps = widest.filter(({ feature }) => featureRank(feature) < 30).slice(0, most / 2);
  const kept = [...ofWholeSteps, ...widest.filter((row) => !ofWholeSteps.includes(row))].slice(0, most);
  return kept.sort((a, b) => isOfWholeSteps(b.feature) - isOfWholeSteps(a.feature) || a.centre - b.centre);
}

function heatMap({ id, steps }, chosen, choose) {
  const rows = heatRows(steps, chosen), doubts = steps.map((step) => 1 - (step.score ?? 1));
  const highest = Math.max(...rows.map((row) => Math.max(...row.values)), 0);
  const strips = rows.map((row) => ({ ...row, name: featureName(row.feature), top: highest, colour: PLOT_BLUE }));
  if (steps.some((step) => step.score != null)) strips.unshift({ name: "chance that it is wrong", values: doubts, top: 1, colour: "#d9534a" });
  const counts = `The features that vary most in this trace. A cell is one step's activation, from 0 (empty) to ${fixed(highest)} (full blue).`;
  return plot(`Features by step in trace ${id}`, counts, (width) => {
    const left = Math.min(272, 0.38 * width), cell = Math.min(56, (width - left) / steps.length);
    const every = [1, 2, 5, 10, 20, 50, 100, 200].find((stride) => stride * cell >= 32) ?? steps.length;
    const stepAt = ({ clientX, currentTarget }) => Math.min(Math.floor((clientX - currentTarget.getBoundingClientRect().left) / cell), steps.length - 1);
    return canvas(width, HEAT_ROW * (strips.length + 1), label(0, 12, "step"),
      steps.map((_, at) => at % every === 0 && left + (at + 0.5) * cell < width - 12 && label(left + (at + 0.5) * cell, 12, at, "middle")),
      strips.map(({ feature, name, values, top, colour }, row) => {
        const y = HEAT_ROW * (row + 1), title = label(0, y + 12, shortened(name, Math.floor(left / LETTER_WIDTH) - 2));
        return [feature == null ? title : svg("a", { href: url(`feature/${feature}`) }, svg("title", {}, name), title),
          svg("g", { class: "heat", fill: colour, onclick: (event) => choose(stepAt(event), feature) },
            svg("rect", { x: left, y, width: cell * steps.length, height: HEAT_ROW - 1, fill: "currentColor", opacity: 0.05 }),
            [...values].map((value, at) => value > 0 && svg("rect", { x: left + at * cell, y, width: cell - (cell > 8), height: HEAT_ROW - 1, opacity: value / top },
              svg("title", {}, `Step ${at}, ${fixed(value)}: ${steps[at].text.slice(0, 200)}`))))];
      }));
  });
}

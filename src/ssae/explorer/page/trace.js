// One trace, as a timeline of its steps.

const TOP_FEATURES = 5;

function stepText(step, feature) {
  const trigger = step.triggers?.[step.features.indexOf(feature)];
  if (!(trigger >= 0)) return rich(step.rich ?? step.text);
  return rich([step.tokens.slice(0, trigger).join(""), { mark: step.tokens[trigger] }, step.tokens.slice(trigger + 1).join("")]);
}

const chips = (step, from, to) => step.features.slice(from, to).map((feature, at) => {
  const value = step.values[from + at], token = step.tokens[step.triggers?.[from + at]];
  return h("a.chip", {
    href: url(`feature/${feature}`), style: `--strength: ${Math.min(value / Math.max(step.values[0], 1), 0.6)}`,
    title: `${fixed(value)}${token ? `, set off by “${token}”` : ""}`,
  }, featureName(feature));
});

const weighed = (reasons) => reasons.map((reason, at) =>
  [at > 0 && "; ", reason.feature == null ? reason.label : featureLink(reason.feature), ` (${signed(reason.weight)})`]);

function stepItem(trace, number, path, feature) {
  const step = trace.steps[number], isSuspect = number === trace.first_error;
  const notes = [step.thinking && "thinking", step.label != null && `labelled ${step.label ? "right" : "wrong"} in the data`].filter(Boolean);
  const more = h("details", { ontoggle: () => more.children.length === 1 && more.append(
    data.live ? livePanel(trace, number) : "", h("div.chips", chips(step, TOP_FEATURES))) },
  h("summary", h("small", `${data.live ? "Steer it, find similar steps, or see its" : "Its"} ${step.active} features`)));
  return h("li", { class: isSuspect && "suspect", tabindex: -1 },
    h("div", link(url(path, { step: number }), number), step.score != null && [
      h("span.score", { title: "P(correct)" }, fixed(step.score)),
      h("meter", { value: step.score, low: 0.5, high: 0.75, optimum: 1, "aria-label": "P(correct)" })]),
    h("div", h("div.step", stepText(step, feature), notes.length > 0 && h("small", ` ${notes.join(" · ")}`)),
      h("div.chips", chips(step, 0, TOP_FEATURES)),
      terms(
        step.false_calculations?.length && ["False", h("span.bad", step.false_calculations.join("; "))],
        isSuspect && [h("span.bad", "First suspected error"), weighed([...step.reasons.signals, ...step.reasons.features])],
        step.reconstruction != null && ["From its code", rich(step.reconstruction)]),
      more));
}

function traceBody(trace, path, query) {
  const given = (name) => (/^\d+$/.test(query.get(name)) ? Number(query.get(name)) : null);
  const items = trace.steps.map((_, number) => stepItem(trace, number, path, given("feature")));

  function choose(step, feature) {
    history.replaceState(null, "", url(path, { step, feature }));
    items.forEach((item, number) => item.classList.toggle("chosen", number === step));
    items[step].querySelector(".step").firstChild.replaceWith(stepText(trace.steps[step], feature));
    items[step].focus();
  }

  const onkeydown = ({ key, target }) => {
    const step = items.indexOf(target) + ({ j: 1, k: -1 }[key] ?? NaN);
    if (items.includes(target) && items[step]) choose(step);
  };
  items[given("step")]?.classList.add("chosen");
  const fields = Object.entries(trace.fields);
  return [
    h("p", rich(trace.rich)),
    terms(trace.answer != null && ["Answer", [rich(trace.rich_answer), " ", verdict(trace)]], trace.gold != null && ["Gold answer", rich(trace.rich_gold)],
      trace.first_error != null && ["First suspected error",
        trace.first_error < 0 ? "none" : link(url(path, { step: trace.first_error }), `step ${trace.first_error}`)]),
    fields.length > 0 && h("details.fields", h("summary", "Its other fields in the data"), terms(...fields)),
    h("h2", "Features by step"),
    h("p.soft", "Those that vary most in this trace, in the order in which they come up. Click a cell to see the token that set it off."),
    heatMap(trace, given("feature"), choose),
    h("h2", "Steps"),
    h("p.soft", "Each with its strongest features.",
      data.checker && ` Under its number is P(correct), from a probe that learned from ${data.checker}: a hint, not a verdict.`),
    h("ol.timeline", { onkeydown }, items),
  ];
}

async function traceView(name, query) {
  let trace = data.byNumber.get(Number(name));
  if (data.live && !trace?.steps) data.byNumber.set(Number(name), trace = await ask(`traces/${Number(name)}`));
  if (!trace) return missing([`Trace ${name} is not in this report's sample. `, code("ssae serve"), " has every trace."]);
  return [h("h1", `Trace ${trace.id}`), traceBody(trace, `trace/${trace.number}`, query)];
}

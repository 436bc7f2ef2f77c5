// One trace, as a timeline of its steps.

const TOP_FEATURES = 5;

const STRONG_ACTIVATION = 10;

// The places of a step's features: the strongest first within each rank, and words last.
const rankedFeatures = ({ features = [] }) => [...features.keys()].sort((a, b) => featureRank(features[a]) - featureRank(features[b]));

function chip(step, feature) {
  const at = step.features.indexOf(feature), activation = step.activations[at], token = step.tokens?.[step.triggers?.[at]];
  // A name speaks of strong steps. A step lists a concept only if it is one of those.
  const isWeak = at < 0 ? data.features[feature].concept != null : activation < data.features[feature].named_from;
  return h("a.chip", {
    href: url(`feature/${feature}`), class: isOfWholeSteps(feature) && "whole", style: `--strength: ${Math.min((activation ?? 0) / STRONG_ACTIVATION, 0.6)}`,
    title: `${featureName(feature)}${activation ? `: activation ${fixed(activation)}` : ""}${token ? `, set off by “${token}”` : ""}`,
  }, featureName(feature), isWeak && h("small", " (weakly)"));
}

const chips = (step, from, to) => rankedFeatures(step).slice(from, to).map((at) => chip(step, step.features[at]));

// The features that speak most for a step's move.
function driversRow(trace, number) {
  const step = trace.steps[number], move = trace.ribbon && moveAt(trace, number);
  return move && step.drivers.length > 0 && [`Why ${move.name}`, h("div.chips.drivers", step.drivers.map((feature) => chip(step, feature)))];
}

const SPEAKERS = { tool: "Tool result", user: "User", system: "System" };

// What tools or the user said, each folded to one line. `key` names them in the URL.
const heard = (context, key) => context.map(({ role, text, length }, at) => foldout(`heard${key}.${at}`,
  [h("b", SPEAKERS[role]), " ", length ? shortened(text, 200) : "(empty)"],
  () => h("div", rich(text), length > text.length && h("small", ` The first ${count(text.length)} of ${count(length)} characters.`))));

const turnStart = (step, number) => step.context && h("div.heard", heard(step.context, number), h("div.landmark", `Turn ${step.turn}`));

// Beside a ribbon a step takes one line, with its move and its strongest concept or behaviour. Its other features are folded away.
function stepItem(trace, number, feature, stepLink) {
  const step = trace.steps[number], { ribbon } = trace, isSuspect = number === trace.verdict_step;
  const notes = [(!ribbon || ribbon.turns.length > 0) && step.thinking && "thinking", !ribbon && step.call && "tool call", step.label != null && `labelled ${step.label ? "right" : "wrong"} in the data`].filter(Boolean);
  const inSight = ribbon ? Number(step.features.some(isOfWholeSteps)) : TOP_FEATURES;
  const summary = ribbon ? "more" : `${data.live ? `${data.decodes ? "Steer it, find" : "Find"} similar steps, or see its` : "Its"} ${step.active} features`;
  const decoded = step.reconstruction != null && ["From its code", rich(step.reconstruction)];
  const more = foldout(`more${number}`, h("small", summary), () => [
    ribbon ? terms(decoded, driversRow(trace, number), ["Its features", h("div.chips", chips(step, inSight))]) : h("div.chips", chips(step, inSight)),
    data.live && livePanel(trace, number)]);
  const { forced } = step, sure = forced?.probability != null && h("small", ` with a probability of ${fixed(forced.probability)}`);
  const facts = [...stepReasons(trace, number, stepLink), !ribbon && decoded,
    ribbon?.flips.includes(number) && ["If it stopped here", [forced.answer == null ? "no answer" : rich(forced.answer), sure]]].filter(Boolean);
  return h("li", { class: [isSuspect && "suspect", step.call && "call"].filter(Boolean).join(" "), tabindex: -1, style: ribbon && `--move: ${kindAt(trace, number)?.colour ?? "transparent"}` },
    h("div.before", turnStart(step, number), ribbon && landmarks(trace).map(({ step, name }) => step === number && h("div.landmark", name))),
    h("div.number", stepLink(number, number), step.score != null && [
      h("span.score", { title: "P(correct)" }, fixed(step.score)),
      !ribbon && h("meter", { value: step.score, low: 0.5, high: 0.75, optimum: 1, "aria-label": "P(correct)" })]),
    ribbon && h("div.kind", badgesAt(trace, number)),
    h("div.step", stepText({ trace, step, at: number }, feature), notes.length > 0 && h("small", ` ${notes.join(" · ")}`)),
    h("div.chips", chips(step, 0, inSight)), facts.length > 0 && terms(...facts), more);
}

// Hides all but the first step of each run of one move. Steps with a mark such as doubt, calls and new turns stay, and so do the runs that begin at `open`.
function foldRuns(trace, items, isOn, open, onOpen) {
  const kept = new Set([...marksIn(trace).filter(isTicked).flatMap(({ steps }) => steps), ...trace.ribbon.calls, ...trace.ribbon.turns, ...trace.ribbon.flips, ...landmarks(trace).map(({ step }) => step), ...namedSteps(trace)]);
  for (const { start, stop } of runsOf(trace.ribbon.moves).filter(({ move }) => move >= 0)) {
    const rest = items.slice(start + 1, stop), isFolded = isOn && !open.has(start);
    rest.forEach((item, at) => (item.hidden = isFolded && !kept.has(start + 1 + at)));
    const hidden = rest.filter((item) => item.hidden).length;
    items[start].querySelector(".unfold")?.remove();
    if (hidden) items[start].querySelector(".step").append(h("button.unfold", { onclick: () => onOpen(start) }, `${hidden} more of this move`));
  }
}

function traceFacts(trace, stepLink) {
  const siblings = samplesOf(trace).length, fields = dataFields(trace);
  return [
    verdictPanel(trace, stepLink ?? ((_, text) => text)), h("p.question", rich(trace.rich)),
    terms(trace.answer != null && ["Answer", [rich(trace.rich_answer), " ", outcome(trace)]], trace.cut_off && ["Answer", "none, since the trace was cut off"],
      trace.gold != null && ["Gold answer", rich(trace.rich_gold)],
      siblings > 1 && ["Same question", link(url(`question/${trace.number}`), `${siblings} traces side by side`)]),
    fields.length > 0 && fill(foldout("fields", "Its fields in the data", () => terms(...fields)), { class: "fields" }, []),
  ];
}

// Far steps get their real height only once they are near, which may move the one that was scrolled to.
const keepInView = (item) => requestAnimationFrame(() => requestAnimationFrame(() => item.matches(".chosen") && item.scrollIntoView({ block: "nearest" })));

function traceBody(trace) {
  const { path, query } = address(), open = numbersIn(query, "open"), visible = new Set();
  const chosen = () => (trace.steps[numberIn(address().query, "step")] ? numberIn(address().query, "step") : null);
  const stepLink = (step, text) => h("a", { href: url(path, { step }), onclick: (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    choose(step);
  } }, text);
  const items = trace.steps.map((_, number) => stepItem(trace, number, numberIn(query, "feature"), stepLink));
  const fold = () => foldRuns(trace, items, address().query.has("fold"), open, (start) => {
    unfold(start);
    choose(start);
  });

  function unfold(step) {
    open.add(runsOf(trace.ribbon.moves).findLast(({ start }) => start <= step).start);
    remember({ open: [...open].join(".") });
    fold();
  }

  function choose(step, feature = null, takesFocus = true) {
    remember({ step, feature });
    if (items[step].hidden) unfold(step);
    items.forEach((item, number) => item.classList.toggle("chosen", number === step));
    items[step].querySelector(".step").firstChild.replaceWith(stepText({ trace, step: trace.steps[step], at: step }, feature));
    items[step].scrollIntoView({ block: visible.has(step) ? "nearest" : "start" });
    keepInView(items[step]);
    if (takesFocus) items[step].focus({ preventScroll: true });
    if (panel) panel.update();
  }

  const stepBy = (offset) => {
    for (let step = (chosen() ?? -1) + offset; items[step]; step += offset) if (!items[step].hidden) return choose(step);
  };
  viewKeys.set("j", () => stepBy(1)).set("k", () => stepBy(-1));
  items[chosen()]?.classList.add("chosen");
  const panel = trace.ribbon && ribbonPanel(trace, choose, chosen), timeline = h("ol.timeline", { class: panel && "compact" }, items);
  const heat = () => [heatMap(trace, numberIn(query, "feature"), choose), h("p.soft", "Click a cell to go to its step.")];
  const scores = data.checker && trace.whole && h("p.soft", `The figure under a step's number is its chance of being right, from a checker that learned from ${data.checker}. `,
    trace.verdict === "unknown" ? "It means little for this trace." : "It is only a hint.");
  const ending = trace.final_context && h("div.heard", heard(trace.final_context, "end"));
  if (!panel) return [traceFacts(trace, stepLink), h("h2", "Features by step"), heat(), h("h2", "Steps"), h("p.soft", "Each with its strongest features."), scores, timeline, ending];

  const numbers = new Map(items.map((item, number) => [item, number]));
  const watcher = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) visible[isIntersecting ? "add" : "delete"](numbers.get(target));
    panel.update(...(visible.size ? [Math.min(...visible), Math.max(...visible)] : [0, -1]));
  }, { rootMargin: "-150px 0px 0px" });
  items.forEach((item) => watcher.observe(item));
  if (query.has("lanes")) timeline.style.setProperty("--covered", "16rem"); // The first scroll comes before the panel is measured.
  new ResizeObserver(() => timeline.style.setProperty("--covered", `${panel.offsetHeight}px`)).observe(panel);
  const toggle = (name, title, then) => h("label", h("input", { type: "checkbox", checked: query.has(name), onchange: ({ target }) => {
    open.clear();
    remember({ [name]: target.checked ? 1 : null, open: null });
    fold();
    then?.();
  } }), " ", title);
  fold();
  if (items[chosen()]?.hidden) unfold(chosen());
  return [
    traceFacts(trace, stepLink), foldout("heat", "Features by step", heat), glossary(legendOf(trace)), scores,
    !trace.whole && h("p.soft", "To keep the file small, it has only the strongest concepts and behaviours of this trace. ", code("ssae serve"), " has all its features."),
    h("div.toggles", toggle("fold", "Fold runs of one move"), toggle("lanes", "A row for each move and mark", panel.redraw), saveButton("SVG", "the ribbon", panel.save)),
    panel, timeline, ending,
  ];
}

// A trace with all that can be had of it.
async function fetched(number) {
  const known = data.byNumber.get(number);
  if (data.live && !known?.asked) data.byNumber.set(number, Object.assign(known ?? {}, await ask(`traces/${number}`), { asked: true }));
  return data.byNumber.get(number);
}

async function traceView(name) {
  const trace = await fetched(Number(name));
  if (!trace) return missing([`Trace ${name} is not in this report's sample. `, code("ssae serve"), " has every trace."]);
  return [h("h1", `Trace ${trace.id}`), trace.steps ? traceBody(trace) : [
    traceFacts(trace), ribbonsPlot([trace]), glossary(),
    h("p", "To keep the file small, it has this trace's ribbon without its text. ", code("ssae serve"), " has every trace.")]];
}

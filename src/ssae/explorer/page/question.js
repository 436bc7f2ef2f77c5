// The traces of one question, side by side.

const samplesOf = (trace) => (trace.pool == null ? [] : (data.pools ??= Map.groupBy(data.traces.toSorted((a, b) => a.number - b.number), ({ pool }) => pool)).get(trace.pool));

// What tells a trace from the others of its question.
const particulars = (trace, samples) => dataFields(trace)
  .filter(([name, value]) => value.length <= 60 && samples.some((other) => fieldOf(other, name) !== value))
  .slice(0, 3).map(([name, value]) => `${name} ${value}`).join(" · ");

// All ribbons on one scale of steps.
function stackedRibbons(samples, width) {
  const scale = Math.max(...samples.map(({ length }) => length));
  let y = 0;
  const rows = samples.map((trace) => {
    const drawing = drawRibbon(trace, width, { scale }), top = y;
    const title = [`Trace ${trace.id}`, particulars(trace, samples), trace.answer != null && `answers ${shortened(trace.answer, 30)}`, plainText(outcome(trace))].filter(Boolean).join(" · ");
    y += drawing.height.baseVal.value + 28;
    return [svg("a", { href: url(`trace/${trace.number}`) }, label(0, top + 13, shortened(title, Math.floor(width / 7.2)), "start", { "font-size": 13 })),
      svg("g", { class: "ribbon", transform: `translate(0 ${top + 18})`, onclick: ({ clientX, currentTarget }) => {
        location.hash = url(`trace/${trace.number}`, { step: drawing.stepAt({ clientX: clientX - currentTarget.ownerSVGElement.getBoundingClientRect().left }) });
      } }, svg("title", {}, describeRibbon(trace)), [...drawing.children])];
  });
  return withLegend(canvas(width, y - 8, rows), ribbonLegend(samples));
}

const ribbonsPlot = (samples) =>
  plot(`The moves of trace${samples.length > 1 ? "s" : ""} ${shortened(listOf(samples.map(({ id }) => id)), 80)}`, RIBBON_COUNTS, (width) => stackedRibbons(samples, width));

async function questionView(name, query) {
  const first = data.byNumber.get(Number(name)), samples = first ? samplesOf(first) : [];
  if (!samples.length) return missing(`Trace ${name} is not in this report's sample.`);
  const column = async (side, usual) => {
    const text = h("div"), chosen = samples.find(({ number }) => number === numberIn(query, side)) ?? usual;
    const put = async (number) => {
      const trace = await fetched(number);
      show(text, !trace.steps ? h("p.soft", "The report does not hold its text.") : h("ol.beside", trace.steps.map((step, at) =>
        h("li", { style: trace.ribbon && `--move: ${kindAt(trace, at)?.colour}` }, link(url(`trace/${number}`, { step: at }), at), h("div",
          turnStart(step, `${side}${at}`), badgesAt(trace, at), " ", textOf(step))))));
    };
    const oninput = ({ target }) => {
      remember({ [side]: target.value });
      put(Number(target.value));
    };
    await put(chosen.number);
    return h("div", h("div.controls", h("label", `On the ${side}`, h("select", { name: side, oninput }, samples.map((trace) =>
      h("option", { value: trace.number, selected: trace === chosen }, [trace.id, particulars(trace, samples), plainText(outcome(trace))].filter(Boolean).join(" · ")))))), text);
  };
  return [
    h("h1", samples.length > 1 ? `${samples.length} traces of one question` : "The only trace of its question"), h("p.question", rich(first.rich)), terms(first.gold != null && ["Gold answer", rich(first.rich_gold)]),
    first.ribbon && [ribbonsPlot(samples), glossary()],
    samples.length > 1 ? h("div.pair", await column("left", first), await column("right", samples.find((trace) => trace !== first))) : await column("left", first),
  ];
}

// The first screen: what was run, and what was found.

const MOST_OPEN_WRITERS = 5;

const readerName = () => data.model_name ?? `the model ${data.store.model}`;

function censusTable({ writers }) {
  const isJudged = writers.some((row) => row.right + row.wrong), hasCutOff = writers.some((row) => row.cut_off);
  const columns = [
    ["Written by|left", "name"], ["Traces", "traces"], ["Steps|optional", "steps"],
    ...(isJudged ? [["Right answers", "right"], ["Wrong answers", "wrong"]] : []), ...(hasCutOff ? [["Cut off|optional", "cut_off"]] : [])];
  const rows = writers.map((row) => columns.map(([, key]) => (key === "name" ? row.name ?? "not given" : count(row[key]))));
  return table("traces by model", columns.map(([title]) => title), rows, { csv: () => recordRows(writers, Object.entries) });
}

function censusSection() {
  const { all, writers } = data.census, listed = (kind, text) => link(url("traces", { kind }), text);
  const unfamiliar = data.statistics?.[0].traces[0].unfamiliar;
  const named = writers.filter(({ name }) => name != null), inPart = named.length < writers.length ? "in part " : "";
  const writtenBy = named.length > 0 && `, ${inPart}written by ${named.length > 1 ? `${named.length} models` : named[0].name}`;
  return h("section", { "aria-label": "What was run" },
    h("p", link(url("traces"), counted(all.traces, "trace")), ` of ${counted(all.questions, "question")}`, writtenBy, ", with ",
      link(url("steps"), counted(all.steps, "step")), ". ",
      all.right + all.wrong > 0 && [
        "The answer is ", listed("right answer", `right in ${count(all.right)}`), " and ", listed("wrong answer", `wrong in ${count(all.wrong)}`), ". "],
      all.cut_off > 0 && [listed("cut off", `${count(all.cut_off)} ${all.cut_off === 1 ? "was" : "were"} cut off`), ". "],
      "They were read by ", h("b", readerName()), `, on ${data.store.backbone}.`,
      data.legend && " It names each step's move and marks, and makes mistakes, so read the examples behind a finding.",
      unfamiliar > 0 && [" ", link(url("steps", { move: UNFAMILIAR.name }), counted(unfamiliar, "step")),
        ` ${unfamiliar === 1 ? "is" : "are"} unlike what it learned from, with no move and no part in any share.`]),
    writers.length > 1 && foldout("models", "The traces of each model", () => censusTable(data.census), writers.length <= MOST_OPEN_WRITERS));
}

function settlingSection() {
  return data.settling && h("section", { "aria-label": "When the answer settles" }, h("h2", "When the answer settles"),
    h("p", `The thinking was closed after its steps, and ${data.settling.llm} was asked for the answer. `, data.settling.findings.join(" ")),
    figure("settling", "Answers against the tokens of thinking"));
}

// One question's ribbons, as a way into the traces.
function firstRibbons() {
  const first = data.traces.find((trace) => trace.steps && samplesOf(trace).length > 1) ?? data.traces[0];
  return [
    h("h2", "What a trace looks like"), h("p.glimpse", link(url(`question/${first.number}`), questionOf(first, 130))),
    ribbonsPlot(samplesOf(first).slice(0, 3)), glossary()];
}

function overviewView(_, query) {
  return [
    h("h1", data.name), censusSection(), verdictSection(), settlingSection(), discoverySections(true), findingsSection(), trendSections(), discoverySections(false),
    data.statistics && [firstRibbons(), statisticsSections(query)],
    modelSections(),
  ];
}

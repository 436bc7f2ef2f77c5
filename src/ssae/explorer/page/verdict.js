// The verdict of `ssae check`, and its sentences.

const VERDICTS = {
  wrong: "strong evidence of a wrong step", suspect: "weak evidence of one", passed: "no evidence of one", unknown: "cut off, or unlike what the checker knows",
};

const verdictBadge = ({ verdict }) => verdict && h(`span.verdict.${verdict}`, verdict);
const slipsAt = (trace, step) => (trace.slips ?? []).filter((slip) => slip.step === step);
const namedSteps = (trace) => [trace.verdict_step, ...(trace.slips ?? []).flatMap((slip) => [slip.step, slip.corrected_at])];

// The steps that a sentence names become links, and what stands between backticks becomes code. A quotation with a marked token stays text.
const sentence = (text, stepLink) => text.split(/("[^]*»[^]*«[^]*"|\bstep \d+|`[^`]+`)/).map((piece, at) =>
  at % 2 === 0 || piece[0] === '"' ? piece : piece[0] === "`" ? code(piece.slice(1, -1)) : stepLink(Number(piece.slice(5)), piece));

// Without a checker and without a slip there is little to say, and it takes one line.
const verdictPanel = (trace, stepLink) => trace.verdict && h(`section.finding.${trace.verdict}`, { "aria-label": "Verdict", class: !data.checker && !trace.slips.length && "brief" },
  h("div", "Verdict: ", verdictBadge(trace), trace.verdict_step != null && [" at ", stepLink(trace.verdict_step, `step ${trace.verdict_step}`)]),
  h("p", trace.reasons.map((reason) => [sentence(reason, stepLink), " "])));

// Rows for the list of facts under a step.
function stepReasons(trace, number, stepLink) {
  const slips = slipsAt(trace, number), isOnlyScored = number === trace.verdict_step && !slips.some(({ fate }) => fate === "stands");
  // The reasons are the verdict's own. Its first says which step it is, and those about slips stand under their steps.
  const reasons = (trace.reasons ?? []).slice(1).filter((reason) => !/^In step \d+, |^It has [\d,]+ more such/.test(reason));
  return [
    ...slips.map(({ fate, sentence: text }) => (fate === "stands" ? [h("span.bad", "False"), h("span.bad", text)] : ["False, but set aside", sentence(text, stepLink)])),
    isOnlyScored && [h("span.bad", "Likeliest first error"), reasons.map((reason) => [sentence(reason, stepLink), " "])]];
}

// How many of the page's traces have each verdict. Without a checker, only false calculations are worth a word.
function verdictSection() {
  const checked = data.traces.filter(({ verdict }) => verdict), having = (name) => checked.filter(({ verdict }) => verdict === name).length;
  const slipping = checked.filter(({ slips }) => slips.length).length, listed = (kind, text) => link(url("traces", { kind }), text);
  const scope = checked.length < data.store.traces ? `the ${count(checked.length)} traces that were checked for this page` : `the ${count(checked.length)} traces`;
  if (!data.checker) {
    return slipping > 0 && h("p", `Of ${scope}, `, listed("with a false calculation", `${count(slipping)} ${slipping > 1 ? "have" : "has"} a false calculation`),
      having("wrong") ? [", and in ", listed("called wrong", `${count(having("wrong"))} it stands uncorrected`), "."] : ", but in none is it shown to stand.");
  }
  return checked.length > 0 && h("section", { "aria-label": "Verdicts" }, h("p", `The checker's verdicts on ${scope}. It reads the steps, and does not know the gold answers.`),
    tiles(...Object.entries(VERDICTS).map(([name, meaning]) => [count(having(name)), having(name) ? listed(`called ${name}`, `called ${name}`) : `called ${name}`, meaning])));
}

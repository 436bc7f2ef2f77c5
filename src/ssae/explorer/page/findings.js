// The strongest differences over all the page's comparisons.

const TOP_FINDINGS = 5;

// The effect, shrunk to the near end of its interval, so that a large one from few traces does not lead.
const surestEffect = (row) => Math.abs(row.effect_size * Math.min(...row.interval.map(Math.abs)) / row.difference);

// Each move, mark or feature once, with the comparison that comes first for it.
const distinct = (findings) => [...Map.groupBy(findings, ({ row }) => rowKey(row)).values()].map(([first]) => first);

function leadingFindings(all) {
  const found = all.filter(({ row }) => row.significant && row.same_as == null).sort((x, y) => surestEffect(y.row) - surestEffect(x.row));
  const moves = distinct(found.filter(({ row }) => row.feature == null));
  const features = distinct(found.filter(({ row }) => row.feature != null)).sort((x, y) => featureRank(x.row.feature) - featureRank(y.row.feature));
  const shownMoves = moves.slice(0, Math.max(TOP_FINDINGS, 2 * TOP_FINDINGS - features.length));
  return [...shownMoves, ...features.slice(0, TOP_FINDINGS)];
}

function findingsTable(name, findings) {
  const sides = ({ comparison, row }) => {
    const both = [[sideName(comparison, comparison.a), row.rate_a], [sideName(comparison, comparison.b), row.rate_b]];
    return row.difference >= 0 ? both : both.reverse();
  };
  const cells = (finding) => {
    const { comparison, row } = finding;
    return [
      [rowName(row), h("small.narrow", examplesLink(comparison, row))], comparison.by,
      ...sides(finding).map(([side, rate]) => [h("b", percent(rate)), " ", side]), qText(row.q), examplesLink(comparison, row)];
  };
  const record = (finding) => {
    const [[more, moreRate], [less, lessRate]] = sides(finding), { comparison, row } = finding;
    return [...rowIdentity(row), ["field", comparison.by], ["more_in", more], ["share_there", moreRate],
      ["less_in", less], ["share_in_other", lessRate], ["q", row.q], ["significant", String(row.significant)]];
  };
  return table(name, ["Move, mark or feature|left title", "Field|left optional", "More common in|left", "Than in|left", "q|optional", "|optional"],
    findings.map(cells), { wide: true, csv: () => recordRows(findings, record) });
}

const discoveriesIn = (comparison) => comparison.moves.filter((row) => row.significant).length;

const comparisonsTable = () => table("comparisons",
  ["Field|left", "Groups|left", ...(data.legend ? ["Moves and marks that differ"] : []), "Features that differ"],
  data.comparisons.map((comparison) => [
    comparison.by, link(url("compare", placeOf(comparison)), pairTitle(comparison)),
    ...(data.legend ? [discoveriesIn(comparison)] : []), comparison.discoveries]));

function findingsSection() {
  const { comparisons } = data;
  if (!comparisons.length) return data.legend && h("p.soft", "No field of the data divides the traces into a few groups, so nothing is compared.");
  const all = comparisons.flatMap((comparison) => [...comparison.moves, ...comparison.differences].map((row) => ({ comparison, row })));
  const leading = leadingFindings(all), fields = listOf([...new Set(comparisons.map(({ by }) => by))]);
  const scope = `${counted(comparisons.length, "comparison")} by ${fields}`;
  const nearest = () => distinct(all.toSorted((x, y) => x.row.p - y.row.p)).slice(0, TOP_FINDINGS);
  return h("section", { "aria-label": "Findings" },
    leading.length > 0 ? [
      h("h2", "What differs most"), h("p", `The strongest differences in ${scope}. Each figure is a share of all steps.`),
      findingsTable("what differs most", leading),
    ] : [
      h("h2", "Nothing differs beyond chance"),
      h("p", `That is so in ${scope}. `, all.length > 0 && "These came nearest, and may be chance; more questions would tell. Each figure is a share of all steps."),
      all.length > 0 && findingsTable("nearest to a difference", nearest()),
    ],
    h("p.soft", h("small", qMeaning(comparisons.length === 1 && comparisons[0].asked), " ", notesOf(data.statistics?.[0]))),
    comparisons.length > 1 ? foldout("comparisons", `All ${comparisons.length} comparisons`, comparisonsTable)
      : h("p", link(url("compare"), "The whole comparison")));
}

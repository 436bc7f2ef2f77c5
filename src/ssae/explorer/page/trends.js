// How shares change along a field of numbers. The figures are those of `ssae stats --by FIELD`.

const TREND_PANEL = { width: 250, height: 170, left: 44, top: 22, bottom: 36 };
const MOST_TREND_PANELS = 8, NEAREST_TRENDS = 4;
const TRENDS_COUNT = "A move or a mark is a share of the thinking steps of finished traces, and an outcome a share of traces. Bars are 95% intervals.";

const trendValue = (trend, value) => (trend.kind === "length" ? count(Math.round(value)) : percent(value));

function trendPanel(trend, { along, curves }) {
  const points = curves.filter(({ kind, name }) => kind === trend.kind && name === trend.name), { width, height, left, top, bottom } = TREND_PANEL;
  const [first, last] = [points[0].at, points.at(-1).at], highest = Math.max(...points.map(({ estimate }) => estimate.high)) || 1;
  const floor = height - bottom, right = width - 16;
  const x = (at) => left + 6 + (right - left - 6) * (at - first) / (last - first), y = (value) => floor - (floor - top) * value / highest;
  return [
    label(0, 12, shortened(`${trend.name}: ${trend.change ?? "no change shown"}`, 36), "start", { "font-size": 12, "font-weight": 600 }),
    svg("path", { d: `M${left} ${top}V${floor}H${right}`, fill: "none", stroke: "currentColor", opacity: 0.5 }),
    [0, highest].map((value) => label(left - 4, y(value) + 4, trendValue(trend, value), "end")),
    label(x(first), floor + 13, first, "middle"), label(x(last), floor + 13, last, "end"), label((left + right) / 2, floor + 24, shortened(along, 28), "middle"),
    svg("g", { stroke: PLOT_BLUE, fill: PLOT_BLUE },
      svg("polyline", { fill: "none", points: points.map(({ at, estimate }) => `${x(at)},${y(estimate.value)}`).join(" ") }),
      points.map(({ at, estimate }) => [
        svg("path", { d: `M${x(at)} ${y(estimate.low)}V${y(estimate.high)}` }),
        svg("circle", { cx: x(at), cy: y(estimate.value), r: 2.5 }, svg("title", {}, `${along} ${at}: ${trendValue(trend, estimate.value)}`))]))];
}

const trendPlot = (trends, statistics) => plot(`Trends along ${statistics.along}`, TRENDS_COUNT, (width) => {
  const across = Math.max(Math.floor(width / TREND_PANEL.width), 1);
  const place = (at) => `translate(${(at % across) * TREND_PANEL.width} ${Math.floor(at / across) * TREND_PANEL.height})`;
  return canvas(width, TREND_PANEL.height * Math.ceil(trends.length / across),
    trends.map((trend, at) => svg("g", { class: "trend", transform: place(at) }, trendPanel(trend, statistics))));
});

const trendTable = (trends, along) => table(`trends along ${along}`, ["Measure|left title", "At the lowest", "At the highest", "Change|left", "q"],
  trends.map((trend) => [
    ["move", "mark"].includes(trend.kind) ? definedBadge(entryNamed(trend.name)) : trend.name,
    trendValue(trend, trend.first.value), trendValue(trend, trend.last.value), trend.change ?? "none shown", qText(trend.q)]),
  { wide: true, csv: statisticsCsv(trends) });

function trendSection(statistics, at) {
  const { along } = statistics, trends = statistics.trends.toSorted((a, b) => a.p - b.p), changing = trends.filter(({ change }) => change);
  const all = () => [trendTable(trends, along), h("p.soft", h("small", qMeaning()))];
  if (!changing.length) {
    return foldout(`trends${at}`, `Nothing is shown to change along ${along}`, () => [
      h("p", "These came nearest, and may be chance."), trendPlot(trends.slice(0, NEAREST_TRENDS), statistics), all()]);
  }
  return h("section", { "aria-label": "Trends" },
    h("h2", `What changes along ${along}`), h("p", `${listOf(changing.map(({ name, change }) => `${name} ${change}`))}.`),
    trendPlot(changing.slice(0, MOST_TREND_PANELS), statistics), foldout(`trends${at}`, "Every measure, with its meaning", all));
}

const trendSections = () => (data.statistics ?? []).filter(({ trends }) => trends.length).map(trendSection);

// Tables, and lists that are searched, filtered and sorted by the URL's query.

const PAGE_ROWS = 60;

const titlesOf = (columns) => columns.map((column) => column.replace(/\|[^|]*$/, ""));

// The rows of a table as they are saved, the header first. A column of estimates becomes three.
function shownRows(columns, rows) {
  const hasEstimates = columns.map((_, at) => rows.some((row) => row[at]?.estimate));
  const cells = (row) => row.flatMap((cell, at) => (hasEstimates[at] ? ["value", "low", "high"].map((part) => cell?.estimate?.[part]) : [cell]));
  return [titlesOf(columns).flatMap((title, at) => (hasEstimates[at] ? [title, `${title}, low`, `${title}, high`] : [title])), ...rows.map(cells)];
}

// `name` says what it holds. A column is its title, with any classes after a last "|". A row may have `leading`, to stand out.
// `csv` gives the rows to save, the header first, if they are not those that are shown.
function table(name, columns, rows, { wide = false, csv = () => shownRows(columns, rows) } = {}) {
  const classes = columns.map((column) => /\|([^|]*)$/.exec(column)?.[1]);
  const cell = (tag, at, content) => h(tag, { class: classes[at], scope: tag === "th" && "col" }, content);
  return h("div.table",
    h("div.scroll", { tabindex: 0 }, h("table", { class: wide && "wide" },
      h("thead", h("tr", titlesOf(columns).map((title, at) => cell("th", at, title)))),
      h("tbody", rows.map((row) => h("tr", { class: row.leading && "leading" }, row.map((content, at) => cell("td", at, content))))))),
    saveButton("CSV", name, () => saveCsv(name, csv())));
}

const recordRows = (items, record) => [items.slice(0, 1).flatMap(record).map(([title]) => title), ...items.map((item) => record(item).map(([, value]) => value))];

const options = (entries) => new Map(Object.entries(entries));

// `choices` maps a name in the query to its title, its options and optionally their wording. The first option is the default,
// and each filters or, under `sort`, gives a row's key. `order(query)` stands in for `sort`.
// `record` gives an item's row in the CSV as [title, value] pairs, and `note()` ends the line that counts the rows.
function browser({ name: title, items, noun, matches, choices, columns, row, record, above, order, note }) {
  const results = h("div"), status = h("p.soft", { role: "status" }), given = (name) => address().query.get(name);
  const option = (name) => choices[name][1].get(given(name)) ?? choices[name][1].values().next().value;

  function update() {
    // Words in quotes are searched for together.
    const words = (given("q") ?? "").toLowerCase().match(/"[^"]+"|\S+/g)?.map((word) => word.replace(/^"(.+)"$/, "$1")) ?? [];
    const filters = Object.keys(choices).filter((name) => name !== "sort").map(option), key = order?.(address().query) ?? option("sort");
    const all = items(), { query } = address();
    const found = all.filter((item) => filters.every((keep) => keep(item)) && words.every((word) => matches(item, word, query)))
      .map((item) => [key(item), item]).sort((a, b) => a[0] - b[0]).map(([, item]) => item);
    const rows = numberIn(address().query, "rows") ?? PAGE_ROWS;
    const csv = () => recordRows(found, record), asked = [...query].filter(([name]) => name === "q" || (name in choices && name !== "sort"));
    const more = () => {
      remember({ rows: rows + 4 * PAGE_ROWS });
      update();
      results.querySelectorAll("tbody tr")[rows].querySelector("a")?.focus();
    };
    show(status, `${count(found.length)} of ${count(all.length)} ${noun}`, note?.());
    show(results, found.length > 0 && table([title, ...asked.flat()].join(" "), columns, found.slice(0, rows).map(row), { wide: true, csv }),
      found.length > rows && h("button", { onclick: more }, "Show more"));
  }

  const oninput = ({ target }) => {
    remember({ [target.name]: target.value, rows: null });
    update();
  };
  const search = h("input", { type: "search", name: "q", value: given("q"), oninput, placeholder: "Press /" });
  viewKeys.set("/", () => search.focus());
  update();
  return [
    h("div.controls", h("label", "Search", search),
      Object.entries(choices).map(([name, [heading, values, wording]]) => values.size > 1 && menu(heading, name, [...values.keys()], given(name), oninput, wording))),
    above, status, results,
  ];
}

// The fields that divide the traces into a few groups, each with its values.
function groupings() {
  const names = new Set(data.traces.flatMap((trace) => Object.keys(trace.fields)));
  return [...names].map((name) => [name, [...new Set(data.traces.map((trace) => fieldOf(trace, name)))].filter((value) => value != null).sort()])
    .filter(([, values]) => values.length > 1 && values.length <= 20 && (values.length < data.traces.length || values.length === 2) && values.every((value) => value.length <= 60));
}

// Those of the data, without what the reader finds out about every trace.
const dataFields = (trace) => Object.entries(trace.fields).filter(([name]) => !["correct", "cut_off", "loops"].includes(name));
const fieldOf = (trace, name) => (Object.hasOwn(trace.fields, name) ? trace.fields[name] : null);

// A choice among all the values of those fields, for items whose trace `traceOf` gives.
const fieldChoice = (traceOf) => ["Field", new Map([["any", () => true], ...(data.groupings ??= groupings()).flatMap(([name, values]) => [
  ...values.map((value) => [`${name} is ${value}`, (item) => fieldOf(traceOf(item), name) === value]),
  ...(values.length > 2 ? values.map((value) => [`${name} is not ${value}`, (item) => (fieldOf(traceOf(item), name) ?? value) !== value]) : [])])])];

// Teaching a mark, one key for each step. The server writes each answer to the mark's file before it asks again.

const ANSWERS = [["Yes", "y", true], ["No", "n", false], ["Skip", "s", null]];
const QUESTION_LETTERS = 600;

function teachForm(query) {
  const outcome = h("p", { role: "status" }), feature = data.features[numberIn(query, "feature")];
  const line = (title, name, more) => h("label", title, h("input", { type: "text", name, autocomplete: "off", ...more }));
  let isBusy = false;

  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    const given = Object.fromEntries(new FormData(event.target)), name = given.name.trim();
    await showWhenReady(show(outcome, "Looking for such steps…"), async () => {
      await ask("teach", {
        name, description: given.description, examples: given.examples.split("\n").filter((text) => text.trim()),
        pattern: given.pattern || null, features: given.features.match(/\d+/g)?.map(Number) ?? [],
      });
      location.hash = url("teach", { name });
    });
    isBusy = false;
  }

  return [
    h("h1", "Teach a mark"),
    h("p", "Name a behaviour, and start it with any of the last three. You are then asked about the steps that teach it most. ",
      "The name alone goes on with a mark that you began earlier, or corrects one of the model's own moves or marks."),
    h("form", { onsubmit },
      line("Name", "name", { required: true, placeholder: "recalls_answer" }), line("What it means", "description"),
      h("label", "Example sentences, one to a line", h("textarea", { name: "examples", rows: 4 })),
      line("A regular expression", "pattern"), line("Numbers of features", "features", { value: feature?.number }), h("button", "Begin")),
    outcome];
}

const askedStep = (asked) => [
  h("div.context.question", textOf(asked.question, { to: QUESTION_LETTERS })), h("hr"),
  asked.before.map((step) => h("div.soft", textOf(step))), h("div.asked", textOf(asked)), asked.after.map((step) => h("div.soft", textOf(step))),
  h("p", h("small", traceLink(asked.trace, asked.trace_id, asked.step)))];

function lessonProgress({ counts, audit }) {
  const answers = `${count(counts.yes)} yes, ${count(counts.no)} no and ${count(counts.skipped)} skipped`;
  if (!audit) return `${answers}.`;
  return [`${answers}, of ${count(audit.size)}. Precision `, estimate(audit.precision, 2), ", recall ", estimate(audit.recall, 2), "."];
}

const lessonNotes = ({ name, path, features, audit }) => [
  features.length > 0 && [
    h("h2", "What it rests on"),
    table(`features behind ${name}`, ["Feature|left", "Strongest step|left prose optional", "Share of the evidence"],
      features.map(({ feature, share }) => [featureLink(feature), glimpse(data.features[feature]), percent(share, 0)]),
      { csv: () => recordRows(features, ({ feature, share }) => [["feature", feature], ["label", data.features[feature].label], ["share", share]]) })],
  h("h2", "When you are done"),
  h("p", audit ? ["These steps are a random sample. They measure the mark and correct its rates, and it does not learn from them. ",
    link(url("teach", { name }), "Go back to teaching"), "."]
    : ["Steps that were picked for teaching cannot measure the mark. ", link(url("teach", { name, audit: 1 }), "Audit it"), " on a random sample."]),
  h("p", "Every answer is saved in ", code(path), ". To see the mark on the other pages, start ", code("ssae serve"), " again with ",
    code(`--marks ${path}`), ". ", link(url("teach"), "Teach another mark"), ".")];

async function lessonView(name, audit) {
  const [card, notes, progress, fault] = [h("div"), h("div"), h("span.soft", { role: "status" }), h("p")];
  let state = await ask("teach/show", { name, audit }), isBusy = false;

  function draw() {
    show(card, state.ask ? askedStep(state.ask) : h("p", "No step is left to ask about."));
    show(progress, lessonProgress(state));
    show(notes, lessonNotes(state));
  }

  // A key that comes before the next step is in sight must not answer it.
  async function send(route, body) {
    if (isBusy) return;
    isBusy = true;
    card.setAttribute("aria-busy", true);
    try {
      state = await ask(route, { name, ...body });
      show(fault);
      draw();
    } catch (error) {
      show(fault, failure(error));
    }
    card.removeAttribute("aria-busy");
    isBusy = false;
  }

  function button(title, key, act) {
    viewKeys.set(key, (event) => event.repeat || act());
    return h("button", { onclick: act }, title, h("kbd", key));
  }

  const answer = (verdict) => state.ask && send("teach/answer", { audit, trace: state.ask.trace, step: state.ask.step, label: verdict });
  draw();
  return [
    h("h1", `${audit ? "Auditing" : "Teaching"} ${name}`), h("p", `Does the highlighted step have the mark ${name}? `, h("span.soft", state.description)),
    h("div.answers", ANSWERS.map(([title, key, verdict]) => button(title, key, () => answer(verdict))), button("Undo", "u", () => send("teach/undo")), progress),
    fault, card, notes];
}

const teachView = (_, query) => (query.has("name") ? lessonView(query.get("name"), query.has("audit")) : teachForm(query));

// A pasted trace, which `ssae serve` reads.

// The tab keeps the text, and the text that was last analysed, through reloads. Only the text is kept, since the next server
// on this port may have another model.
const pasted = { question: "", solution: "", sent: null };

// The analysis of `pasted.sent`: {answer, controller}, and `trace` once it is done.
let analysis = null;

function keepPasted(changes) {
  Object.assign(pasted, changes);
  try {
    sessionStorage.setItem("ssae-pasted", JSON.stringify(pasted));
  } catch {
    // The browser forbids storage, or the text is too long for it.
  }
}

function restorePasted() {
  try {
    Object.assign(pasted, JSON.parse(sessionStorage.getItem("ssae-pasted")));
  } catch {
    // The browser forbids storage.
  }
}

function dropAnalysis() {
  analysis?.controller.abort();
  analysis = null;
  keepPasted({ sent: null });
  viewKeys.clear();
  history.replaceState(null, "", url("analyse"));
}

function startAnalysis() {
  const controller = new AbortController();
  analysis = { controller, answer: ask("analyse", pasted.sent, controller.signal) };
}

function progressBar(onCancel) {
  const bar = h("progress", { "aria-label": "Reading" });
  const timer = setInterval(async () => {
    if (!bar.isConnected) return clearInterval(timer);
    const { done } = await ask("progress").catch(() => ({}));
    if (done) bar.value = done;
  }, 500);
  return h("p", "Reading… ", bar, " ", h("button", { onclick: onCancel }, "Cancel"), " ", h("small", "You can look at other pages meanwhile."));
}

async function analyseView() {
  const turn = turns, result = h("div");
  const isSent = () => pasted.sent?.question === pasted.question && pasted.sent.solution === pasted.solution;
  const changed = h("p.bad", { hidden: true }, "The text has changed. What follows is of the earlier text, until you analyse again.");
  const noteChange = () => (changed.hidden = !pasted.sent || isSent());

  function cancel() {
    dropAnalysis();
    noteChange();
    show(result, h("p.soft", "The analysis was cancelled."));
  }

  async function showAnalysis() {
    const mine = analysis;
    noteChange();
    if (!mine.trace) show(result, progressBar(cancel));
    try {
      mine.trace = await mine.answer;
      if (analysis === mine && turn === turns) show(result, traceBody(mine.trace));
    } catch (error) {
      if (analysis !== mine) return;
      analysis = null;
      show(result, failure(error));
    }
  }

  function onsubmit(event) {
    event.preventDefault();
    if (analysis && isSent()) return;
    dropAnalysis();
    keepPasted({ sent: { question: pasted.question, solution: pasted.solution } });
    startAnalysis();
    showAnalysis();
  }

  function clear() {
    dropAnalysis();
    keepPasted({ question: "", solution: "" });
    route();
  }

  function oninput({ target }) {
    keepPasted({ [target.name]: target.value });
    noteChange();
  }

  if (pasted.sent && !analysis) startAnalysis();
  if (analysis?.trace) await showAnalysis();
  else if (analysis) showAnalysis().then(() => result.querySelector(".chosen")?.scrollIntoView());
  const field = (title, name, rows) => h("label", title, h("textarea", { name, rows, required: true, oninput }, pasted[name]));
  return [
    h("h1", "Analyse a trace"),
    h("p", "Paste a solution or a model's thinking, with or without its tags. It is split into steps as a file's would be. ",
      "The server does not store it, and this tab keeps the text until you close it."),
    h("form", { onsubmit }, field("Question", "question", 2), field("Solution", "solution", 6),
      h("button", "Analyse"), " ", h("button", { type: "button", onclick: clear }, "Clear")),
    changed, result];
}

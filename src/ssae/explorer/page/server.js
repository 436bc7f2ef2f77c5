// Requests to `ssae serve`, and what the page does when that stops or serves another run.

const RUN_HEADER = "X-Ssae-Run";

// The page's data is of one run. With another behind the same port, only a new page can be right.
function reloadIfStale(response) {
  const isStale = (response.headers.get(RUN_HEADER) ?? data.run_id) !== data.run_id;
  if (isStale) location.reload();
  return isStale;
}

async function ask(route, body, signal) {
  const headers = { "Content-Type": "application/json", [RUN_HEADER]: data.run_id };
  const response = await fetch(`api/${route}`, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal }).catch(() => {
    if (signal?.aborted) throw new Error("It was cancelled.");
    document.querySelector("#gone").hidden = false;
    throw new Error("The server does not answer. Is ssae serve still running?");
  });
  if (!reloadIfStale(response) && response.ok) return response.json();
  throw new Error((await response.json().catch(() => ({}))).error ?? "The server failed. Its terminal says why.");
}

function watchServer() {
  const knock = () => ask("progress").then(() => (document.querySelector("#gone").hidden = true), () => {});
  setInterval(() => document.hidden || knock(), 3000);
}

const failure = (error) => h("span.bad", { role: "alert" }, error.message);

async function showWhenReady(node, work) {
  node.setAttribute("aria-busy", true);
  show(node, await work().catch(failure));
  node.removeAttribute("aria-busy");
}

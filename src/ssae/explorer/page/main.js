// From the URL to a view.

const missing = (message) => [h("h1", "Not here"), h("p", message)];

// Each view's function, the tab that it belongs to, and that tab's title.
const VIEWS = new Map([
  ["", [overviewView, "", "Overview"]], ["features", [featuresView, "features", "Features"]], ["feature", [featureView, "features"]],
  ["traces", [tracesView, "traces", "Traces"]], ["trace", [traceView, "traces"]], ["compare", [compareView, "compare", "Comparison"]],
]);

async function route(event) {
  const hash = location.hash, [path, query] = hash.replace(/^#\/?/, "").split(/\?(.*)/s), [name, argument] = path.split("/");
  const [view, tab] = VIEWS.get(name) ?? [() => missing("There is no such view.")], main = document.querySelector("main");
  main.setAttribute("aria-busy", true);
  const content = await (async () => view(argument, new URLSearchParams(query)))().catch((error) => missing(error.message));
  if (hash !== location.hash) return;
  show(main, content).removeAttribute("aria-busy");
  show(document.querySelector("nav"), [...VIEWS].map(([name, [, , title]]) =>
    title && h("a", { href: url(name), "aria-current": name === tab && "page" }, title)));
  const heading = main.querySelector("h1"), chosen = main.querySelector(".chosen");
  document.title = `${heading.textContent} · ssae`;
  heading.tabIndex = -1;
  scrollTo(0, 0);
  if (chosen || event) (chosen ?? heading).focus({ preventScroll: !chosen });
}

async function start() {
  const root = document.documentElement, dark = matchMedia("(prefers-color-scheme: dark)");
  (dark.onchange = () => (root.dataset.theme = dark.matches ? "dark" : "light"))();
  document.querySelector("#theme").onclick = () => (root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark");

  const packed = atob(document.querySelector("#data").textContent), bytes = new Uint8Array(packed.length);
  for (let at = 0; at < packed.length; at++) bytes[at] = packed.charCodeAt(at);
  data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  data.byNumber = new Map(data.traces.map((trace) => [trace.number, trace]));
  if (data.live) VIEWS.set("analyse", [analyseView, "analyse", "Analyse a trace"]);

  addEventListener("hashchange", route);
  addEventListener("keydown", (event) => {
    const search = document.querySelector("input[name=q]");
    if (event.key !== "/" || !search || event.target === search) return;
    event.preventDefault();
    search.focus();
  });
  await route();
}

start().catch((error) => show(document.querySelector("main"), missing(`The page cannot be read (${error.message}). It needs a browser of 2024 or later, and the whole file.`)));

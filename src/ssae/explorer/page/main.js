// From the URL to a view.

const missing = (message) => [h("h1", "Not here"), h("p", message)];

// Each view's function, the tab that it belongs to, and that tab's title.
const VIEWS = new Map([
  ["", [overviewView, "", "Overview"]], ["features", [featuresView, "features", "Features"]], ["feature", [featureView, "features"]],
  ["traces", [tracesView, "traces", "Traces"]], ["trace", [traceView, "traces"]], ["question", [questionView, "traces"]],
  ["steps", [stepsView, "steps", "Steps"]], ["compare", [compareView, "compare", "Comparison"]], ["examples", [examplesView, "compare"]],
]);

// The address at which each tab was left, which its link leads back to.
const leftAt = new Map();
let turns = 0;

// The overview and the comparison share the comparison that was last chosen.
function tabAddress(name) {
  const left = leftAt.get(url(name)) ?? url(name);
  if (!lastChoice || !["", "compare"].includes(name)) return left;
  return url(name, { ...Object.fromEntries(new URLSearchParams(left.split(/\?(.*)/s)[1])), ...lastChoice });
}

const linksTo = (href) => [...document.querySelectorAll("main a")].filter((node) => node.getAttribute("href") === href);

// Back returns to the same place on the page, and with the keyboard to the link that was followed.
function keepPlace({ target }) {
  const followed = target.closest?.("main a"), href = followed?.getAttribute("href");
  history.replaceState({ ...history.state, top: scrollY, ...(followed && { href, nth: linksTo(href).indexOf(followed) }) }, "");
}

async function route(event) {
  const turn = ++turns, { path, query } = address(), [name, argument] = path.split("/");
  if (event) leftAt.set(new URL(event.oldURL).hash.split("?")[0], new URL(event.oldURL).hash);
  leftAt.delete(url(path));
  viewKeys.clear();
  const [view, tab] = VIEWS.get(name) ?? [() => missing("There is no such view.")], main = document.querySelector("main");
  main.setAttribute("aria-busy", true);
  const content = await (async () => view(argument, query))().catch((error) => missing(error.message));
  if (turn !== turns) return; // The reader has gone on while this view waited for the server.
  show(main, content).removeAttribute("aria-busy");
  show(document.querySelector("nav"), [...VIEWS].map(([name, [, , title]]) =>
    title && h("a", { href: tabAddress(name), "aria-current": name === tab && "page" }, title)));
  const heading = main.querySelector("h1"), chosen = main.querySelector(".chosen");
  document.title = `${heading.textContent} · ssae`;
  heading.tabIndex = -1;
  const followed = history.state?.href && linksTo(history.state.href)[history.state.nth];
  if (chosen || event) (followed || chosen || heading).focus({ preventScroll: true });
  // A place in pixels means nothing where the steps above it have not been laid out.
  if (chosen && (history.state?.top == null || chosen.matches(":nth-child(n + 200)"))) {
    chosen.scrollIntoView();
    keepInView(chosen);
  } else scrollTo(0, history.state?.top ?? 0);
}

async function start() {
  const root = document.documentElement, dark = matchMedia("(prefers-color-scheme: dark)");
  (dark.onchange = () => (root.dataset.theme = dark.matches ? "dark" : "light"))();
  document.querySelector("#theme").onclick = () => (root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark");

  const packed = atob(document.querySelector("#data").textContent), bytes = new Uint8Array(packed.length);
  for (let at = 0; at < packed.length; at++) bytes[at] = packed.charCodeAt(at);
  data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  data.byNumber = new Map(data.traces.map((trace) => [trace.number, trace]));
  if (data.live) {
    VIEWS.set("analyse", [analyseView, "analyse", "Analyse a trace"]);
    if (data.can_teach) VIEWS.set("teach", [teachView, "teach", "Teach a mark"]);
    restorePasted();
    watchServer();
  }

  history.scrollRestoration = "manual"; // The browser would scroll before the view is there.
  for (const name of ["click", "scrollend"]) addEventListener(name, keepPlace, true);
  addEventListener("hashchange", route);
  addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("textarea, select, input[type=search], input[type=text]");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !viewKeys.has(event.key)) return;
    event.preventDefault();
    viewKeys.get(event.key)(event);
  });
  await route();
}

start().catch((error) => show(document.querySelector("main"), missing(`The page cannot be read (${error.message}). It needs a browser of 2024 or later, and the whole file.`)));

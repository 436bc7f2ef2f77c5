// A user's text, from the pieces that text.py makes of it. It enters the page as text nodes, and never as markup.

const STYLES = new Set(["strong", "em", "code"]);
const LONGEST_CUT_MATHS = 300;

function maths({ tex, source, display }) {
  const node = h("span.maths", { title: source, class: display && "display" });
  // Macros could blow a short text up, and \label would put the user's ids into the page.
  if (/\\(?:[gex]?def|let|(?:re)?newcommand|providecommand|label|(?:eq)?ref)\b/.test(tex)) return source;
  // Models write % for per cent, which TeX takes for a comment. A $ is money, unless it opens maths within \text.
  for (const plainSigns of ["%", "%$"]) {
    try {
      const escaped = tex.replace(/\\.|[%$]/gs, (sign) => (plainSigns.includes(sign) && sign.length === 1 ? `\\${sign}` : sign));
      temml.render(escaped, node, { displayMode: display, throwOnError: true, trust: false, maxSize: [20, 200] });
      return node;
    } catch {
      // The next reading is tried.
    }
  }
  return source;
}

// The text from place `from` to place `to`, with the stretch `mark` marked. Maths is shown, and marked, as a whole.
function rich(pieces, { from = 0, to = Infinity, mark = [0, 0] } = {}) {
  const root = h("span.text", from > 0 && "…"), open = [root], all = [pieces].flat();
  let end = 0;
  all.forEach((piece, at) => {
    const source = piece.source ?? piece, start = end;
    end += source.length;
    const isShown = end > from && start < to, isMarked = isShown && start < mark[1] && mark[0] < end;
    const add = (...children) => fill(open.at(-1), null, children);
    if (typeof piece === "string") {
      const text = all[at + 1]?.display ? piece.replace(/\n\s*$/, "\n") : piece;
      const part = (first, stop) => text.slice(Math.max(first, from, start) - start, Math.max(Math.min(stop, to) - start, 0));
      if (isShown) add(isMarked ? [part(0, mark[0]), h("mark", part(...mark)), part(mark[1], end)] : part(0, end));
    } else if ("tex" in piece) {
      const isCut = start < from || end > to;
      if (isShown && !(isCut && source.length > LONGEST_CUT_MATHS)) add(isMarked ? h("mark", maths(piece)) : maths(piece));
    } else {
      if (isMarked) add(h("mark", source));
      if (STYLES.has(piece.open)) open.push(open.at(-1).appendChild(h(piece.open)));
      else if (open.length > 1) open.pop();
    }
  });
  return fill(root, null, [end > to && "…"]);
}

// Of a step, or of anything else that has `text` and perhaps `rich`.
const textOf = (step, options) => rich(step.rich ?? step.text, options);
const endOf = (step, most) => textOf(step, { from: step.text.length - most });
const questionOf = (trace, most) => rich(trace.rich ?? trace.question, { to: most });

// A plugin for the bundler. It makes the author's statements tell the host where they are, for the
// message of a timeout or a crash, since the host sees only the engine's own stack.

import { relative } from "node:path";

// A statement goes quiet after so many runs, so that a long loop makes no calls. The last one that
// was noted is then one of that loop's.
const RUNS_NOTED = 100;
const LOOP = /^(For|ForIn|ForOf|While|DoWhile)Statement$/;
const FUNCTION = /^(FunctionDeclaration|FunctionExpression|ArrowFunctionExpression)$/;

export const notePlaces = {
  name: "heatshield-places",
  transform(source, id) {
    const file = relative(".", id);
    // The ids of the bundler's own modules start with a NUL.
    const isOthers = file.split("/").some((part) => /^(\.|\0|node_modules$)/.test(part));
    if (isOthers || !/\.m?[jt]s$/.test(file)) return null;

    const insertions = [];
    const lineAt = lineFinder(source);
    const note = (at, where) => {
      const [index, line] = [insertions.length, `${file}:${lineAt(at)}`];
      const place = JSON.stringify(where ? `${line} in ${where}` : line);
      return `__runsLeft?.[${index}]&&globalThis.__notePlace?.(__runsLeft,${index},${place});`;
    };
    const tree = this.parse(source, { lang: file.endsWith("ts") ? "ts" : "js" });
    walk(tree, undefined, "", (node, where) => {
      if (LOOP.test(node.type)) {
        insertions.push([node.body.start, `{${note(node.start, where)}`]);
        insertions.push([node.body.end, "\n}"]);
      }
      const statements = { BlockStatement: node.body, SwitchCase: node.consequent }[node.type];
      for (const { start, directive } of statements ?? []) {
        if (typeof directive !== "string") insertions.push([start, note(start, where)]);
      }
    });

    // At one offset, the loops that end there come before the statement that begins there.
    const ends = (insertion) => Number(insertion[1] === "\n}");
    insertions.sort((a, b) => a[0] - b[0] || ends(b) - ends(a));
    let [code, done] = ["", 0];
    for (const [at, text] of insertions) {
      code += source.slice(done, at) + text;
      done = at;
    }
    const counters = `var __runsLeft = new Uint8Array(${insertions.length}).fill(${RUNS_NOTED});`;
    return { code: `${code}${source.slice(done)}\n;${counters}\n`, map: null };
  },
};

/** Calls `visit` with each node, and the name of the nearest function around it that has one. */
function walk(node, parent, around, visit) {
  const name = FUNCTION.test(node.type) && (node.id ?? parent?.id ?? parent?.key)?.name;
  visit(node, name || around);
  for (const child of Object.values(node).flat()) {
    if (typeof child?.type === "string") walk(child, node, name || around, visit);
  }
}

/** Returns a function from an offset to its line's number. */
function lineFinder(source) {
  const breaks = Array.from(source.matchAll(/\n/g), (found) => found.index);
  return (offset) => breaks.findLastIndex((at) => at < offset) + 2;
}

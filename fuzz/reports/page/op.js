const MARKS = { agrees: "\u2713", runs: "\u25cb", fails: "\u2717", unsupported: "\u2205", "never tried": "\u00b7" };
const OP_PREFIXES = /^(torch\.)?(ops\.)?((nn\.functional|functional|nn|F|Tensor|aten)\.)?/;
const knownOps = new Set(data.opNames);

/** The op's name in the results, from the spellings that `fuzz ops` takes. Undefined if they have no such op. */
function opNamed(text) {
  const [first, ...rest] = text.trim().replace(/\(\)$/, "").replaceAll("::", ".").replace(OP_PREFIXES, "").split(".");
  const name = ["fft", "linalg", "special"].includes(first) && rest.length ? `${first}_${rest.shift()}` : first;
  if (rest.length > 1) return undefined;
  const letters = (op) => op.toLowerCase().replace(/(?<=[^_])_+(?=[^_])/g, "");
  const alike = knownOps.has(name) ? [name] : data.opNames.filter((op) => letters(op) === letters(name));
  return alike.length === 1 ? alike[0] : undefined;
}

const statusOf = (status, prefix = "") => make("span", { class: `key ${status.split(" ")[0]}` }, `${prefix}${MARKS[status] ?? MARKS["never tried"]} ${status}`);

function conditionRow(condition) {
  return lazyDetails("other", withCode(condition.text), () =>
    make("div", { class: "parts" },
      part("Program", block(condition.program), "whole"),
      part(`On ${condition.version}`, block(condition.detail), "whole"),
      part("Workaround", [condition.workaround, block(condition.lines)], "whole"),
      part("Cause", condition.family && listLink({ family: condition.family }, condition.family), "whole")));
}

const opViews = new Map();

async function drawOp(op, backend) {
  const view = byId("op-view");
  view.dataset.shown = `${op} ${backend}`;
  if (!op) return view.replaceChildren();
  if (!opViews.has(op)) {
    const card = (answer) => [answer.backend, make("div", { class: "op-card" },
      make("p", {}, make("b", {}, answer.backend), " ", statusOf(answer.status), make("span", { class: "quiet" }, [answer.ran, answer.remark].filter(Boolean).join("; "))),
      answer.targets.length > 0 && make("p", {}, answer.targets.map(([target, status]) => statusOf(status, `${target.split("=")[1]}: `))),
      answer.conditions.map(conditionRow),
      block(answer.accuracy))];
    opViews.set(op, unpacked("op", data.opNames.indexOf(op)).then((answers) => answers.map(card)));
  }
  const cards = (await opViews.get(op)).filter(([name]) => !backend || name === backend).map(([, card]) => card);
  if (view.dataset.shown === `${op} ${backend}`) view.replaceChildren(make("h3", {}, make("code", {}, op), " on each backend"), ...cards);
}

const PAGE = 50; // rows drawn at a time, which keeps thousands of causes quick
const LISTED = ["backend", "outcome", "state", "status", "change", "runtime"]; // a cause has a list for each
const FILTERS = [...LISTED, "op", "family"];
const CHANGES = ["new", "regressed", "fixed"];
const form = byId("filters");
const inOrder = (a, b) => (a > b) - (a < b);
const ORDERS = {
  "": (a, b) => a.index - b.index,
  findings: (a, b) => b.findings - a.findings,
  newest: (a, b) => inOrder(b.first_seen, a.first_seen),
  name: (a, b) => inOrder(a.family, b.family),
};
let shown = PAGE;
let typing = false; // whether the last step in the browser's history was made by typing in the search

/** `wanted` has a value for some of the filters, and for `q`. The list and every link's count come from this. */
function matching(wanted) {
  const words = (wanted.q ?? "").toLowerCase().split(/\s+/);
  const has = (cause, name) => !wanted[name] || (wanted[name] === "any" ? cause[name].length : cause[name].includes(wanted[name]));
  return data.causes.filter((cause) =>
    LISTED.every((name) => has(cause, name))
    && (!wanted.family || cause.family === wanted.family)
    && (!wanted.op || cause.ops.some(([op, backend]) => op === wanted.op && (!wanted.backend || backend === wanted.backend)))
    && words.every((word) => cause.text.includes(word)));
}

const chosen = () => Object.fromEntries([...new FormData(form)].filter(([, value]) => value));

/** The address of these filters. It keeps the time that the reader chose. */
function address(wanted) {
  const { since, ...rest } = { since: form.elements.since.value, ...wanted };
  return `#${new URLSearchParams(since && since !== data.from ? { ...rest, since } : rest).toString() || "all"}`;
}

function show(wanted, replace = false) {
  if (address(wanted) !== (location.hash || "#all")) history[replace ? "replaceState" : "pushState"](null, "", address(wanted));
  readAddress();
}

function draw() {
  const wanted = chosen();
  const after = data.batches.find((batch) => batch.started === wanted.since)?.since ?? "";
  for (const cause of data.causes) cause.change = [cause.changes.findLast(([time]) => time <= after)[1]].filter(Boolean);
  const causes = matching(wanted).sort(ORDERS[wanted.sort ?? ""]);
  byId("list").replaceChildren(...causes.slice(0, shown).map(causeRow));
  if (wanted.family && causes.length) byId("list").firstChild.open = true;
  byId("count").textContent = `${causes.length.toLocaleString("en")} of ${counted(data.causes.length, "cause")}`;
  const hidden = matching({ q: wanted.q }).length - causes.length;
  Object.assign(byId("clear"), { hidden: !hidden, textContent: `Show ${hidden.toLocaleString("en")} that the filters hide` });
  byId("more").hidden = causes.length <= shown;
  for (const button of byId("changes").children) {
    button.setAttribute("aria-pressed", button.value === (wanted.change ?? ""));
    button.firstChild.textContent = matching({ change: button.value }).length.toLocaleString("en");
  }
}

function readAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  for (const name of [...FILTERS, "q", "sort", "since"]) {
    const [field, usual] = [form.elements[name], name === "since" ? data.from : ""];
    if (field.value !== (wanted.get(name) ?? usual)) field.value = wanted.get(name) ?? usual;
    if (field.selectedIndex < 0) field.value = usual;
  }
  shown = PAGE;
  draw();
}

function fillChoices() {
  const option = (value, text = value) => make("option", { value }, text);
  const choices = { ...data.choices, change: ["any", ...CHANGES] };
  for (const name of LISTED) {
    const values = new Set([...(choices[name] ?? []), ...data.causes.flatMap((cause) => cause[name] ?? [])]);
    form.elements[name].append(option("", "all"), ...[...values].map((value) => option(value)));
  }
  form.elements.op.append(option("", "all"), ...[...new Set(data.ops.map(([op]) => op))].map((op) => option(op)));
  form.elements.since.append(...data.batches.map((batch) => option(batch.started, `${minute(batch.started)} (${counted(batch.cases, "case")})`)));
  byId("since").hidden = !data.batches.length;
  for (const kind of [...CHANGES, ""]) {
    const choose = () => {
      typing = false;
      show(kind ? { change: kind } : {});
    };
    byId("changes").append(make("button", { type: "button", value: kind, onclick: choose }, make("strong", { class: kind }), kind || "in all"));
  }
}

function runtimeLine() {
  const interpreted = matching({ runtime: "any" }).length;
  const words = { confirmed: "confirmed", contradicted: "contradicted", differs: "failing in another way", "not run": "not yet run" };
  const counts = data.choices.runtime.map((runtime) => [runtime, matching({ runtime }).length]).filter(([, count]) => count);
  const links = counts.flatMap(([runtime, count]) => [", ", listLink({ runtime }, `${count} ${words[runtime]}`)]).slice(1);
  if (interpreted) byId("runtime").append(`The interpreter's ${counted(interpreted, "cause")}, on the real runtime: `, ...links, ".");
}

function listLink(wanted, text, attributes = {}) {
  const follow = (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    typing = false;
    show(wanted);
    goTo("causes-title");
  };
  return make("a", { href: address(wanted), onclick: follow, ...attributes }, text);
}

// A typed word makes one history entry, not one for each letter. Changing a filter leaves the view of a single cause.
for (const part of [form, form.elements.since]) {
  part.addEventListener("input", (event) => {
    const [{ family, ...wanted }, typed] = [chosen(), event.target === form.elements.q];
    show(wanted, typed && typing);
    typing = typed;
  });
}
form.addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => {
  const { q } = chosen();
  show(q ? { q } : {});
  form.elements.q.focus();
});
byId("more").addEventListener("click", () => {
  const wanted = chosen();
  const causes = matching(wanted).sort(ORDERS[wanted.sort ?? ""]);
  byId("list").append(...causes.slice(shown, shown + PAGE).map(causeRow));
  byId("list").children[shown].firstChild.focus();
  shown += PAGE;
  byId("more").hidden = causes.length <= shown;
});
addEventListener("hashchange", () => {
  typing = false;
  readAddress();
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    form.elements.q.focus();
  }
});
data.causes.forEach((cause, index) => (cause.index = index));
fillChoices();
readAddress();
runtimeLine();

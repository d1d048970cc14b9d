const PAGE = 50; // rows drawn at a time, which keeps thousands of causes quick
const LISTED = ["backend", "target", "outcome", "state", "status", "change", "runtime"]; // a cause has a list for each
const FILTERS = [...LISTED, "op", "family"];
/** Each tile's words, and the filter that it stands for. */
const TILES = [
  ["new bugs", { change: "new" }],
  ["new refusals", { change: "new refusal" }],
  ["regressed", { change: "regressed" }],
  ["fixed", { change: "fixed" }],
  ["open", { state: "open" }],
];
const form = byId("filters");
const inOrder = (a, b) => (a > b) - (a < b);
const ORDERS = {
  "": (a, b) => a.index - b.index,
  findings: (a, b) => b.findings - a.findings,
  newest: (a, b) => inOrder(b.first_seen, a.first_seen),
  name: (a, b) => inOrder(a.family, b.family),
};
let typingIn = null; // the field whose typing made the last step in the browser's history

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

const given = (filters) => Object.fromEntries(Object.entries(filters).filter(([, value]) => value));
const chosen = () => given(Object.fromEntries(new FormData(form)));

/** The filters, with the names that the results have. A link to a cause that has joined another finds that one. */
function resolved(wanted) {
  const word = wanted.family?.toLowerCase();
  const cause = word && (data.causes.find(({ family }) => family === wanted.family) ?? data.causes.find(({ text }) => text.split(" ").includes(word) && word.includes("-")));
  return { ...wanted, op: wanted.op && (opNamed(wanted.op) ?? wanted.op), family: cause?.family ?? wanted.family };
}

/** The address of these filters. It keeps the time that the reader chose. */
function address(wanted) {
  const { since, ...rest } = given({ since: form.elements.since.value, ...wanted });
  return `#${new URLSearchParams(since && since !== data.from ? { ...rest, since } : rest).toString() || "all"}`;
}

function show(wanted, typedIn = null) {
  const method = typedIn && typedIn === typingIn ? "replaceState" : "pushState";
  if (address(wanted) !== (location.hash || "#all")) history[method](null, "", address(wanted));
  typingIn = typedIn;
  readAddress();
}

/** The reader's filters, with a tile's in the place of any other tile's. */
const withTile = (wanted, tile) => ({ ...wanted, family: "", change: "", state: wanted.state === "open" ? "" : wanted.state, ...tile });
const isPressed = (wanted, tile) => Object.entries(tile).every(([name, value]) => wanted[name] === value);

function noticeFor({ op, family }) {
  if (family && !data.causes.some((cause) => cause.family === family)) return `These results have no cause named "${family}".`;
  if (!op || knownOps.has(op)) return "";
  const close = data.opNames.filter((name) => name.includes(op.toLowerCase().split(".").at(-1))).slice(0, 5);
  return `These results have no op named "${op}", so nothing is known of it.${close.length ? ` Did you mean ${close.join(", ")}?` : ""}`;
}

function draw() {
  const wanted = resolved(chosen());
  const batch = data.batches.find(({ started }) => started === wanted.since);
  for (const cause of data.causes) cause.change = [cause.changes.findLast(([time]) => time <= (batch?.since ?? ""))[1]].filter(Boolean);
  const [causes, shown] = [matching(wanted).sort(ORDERS[wanted.sort ?? ""]), history.state?.shown ?? PAGE];
  byId("list").replaceChildren(...causes.slice(0, shown).map((cause) => causeRow(cause, wanted)));
  if (wanted.family && causes.length) byId("list").firstChild.open = true;
  byId("notice").textContent = noticeFor(wanted);
  byId("count").textContent = `${number(causes.length)} of ${counted(data.causes.length, "cause")}`;
  const hidden = matching({ q: wanted.q }).length - causes.length;
  Object.assign(byId("clear"), { hidden: !hidden, textContent: `Show ${number(hidden)} that the filters hide` });
  byId("more").hidden = causes.length <= shown;
  TILES.forEach(([, tile], index) => {
    const button = byId("changes").children[index];
    button.setAttribute("aria-pressed", isPressed(wanted, tile));
    button.firstChild.textContent = number(matching(withTile(wanted, tile)).length);
  });
  drawHealth(batch);
  drawOp(knownOps.has(wanted.op) ? wanted.op : "", wanted.backend);
}

function readAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  for (const name of [...FILTERS, "q", "sort", "since"]) {
    const [field, usual] = [form.elements[name], name === "since" ? data.from : ""];
    if (field.value !== (wanted.get(name) ?? usual)) field.value = wanted.get(name) ?? usual;
    if (field.selectedIndex < 0) field.value = usual;
  }
  draw();
}

function fillChoices() {
  const option = (value, text = value) => make("option", { value }, text);
  for (const name of LISTED) {
    const values = new Set([...(data.choices[name] ?? []), ...data.causes.flatMap((cause) => cause[name] ?? [])]);
    form.elements[name].append(option("", "all"), ...[...values].map((value) => option(value)));
  }
  byId("op-names").append(...data.opNames.map((op) => option(op, "")));
  const label = (batch) => `${batch.night ? "the night" : "the runs"} of ${minute(batch.started)} (${counted(batch.cases, "case")})`;
  form.elements.since.append(...data.batches.map((batch) => option(batch.started, label(batch))));
  byId("since").hidden = !data.batches.length;
  for (const [words, tile] of TILES) {
    const choose = () => show(withTile(chosen(), isPressed(chosen(), tile) ? {} : tile));
    byId("changes").append(make("button", { type: "button", onclick: choose }, make("strong", { class: words.split(" ")[0] }), words));
  }
}

function summaryLines() {
  const [fixed, upstream] = ["fixed", "fixed upstream"].map((state) => matching({ state }).length);
  if (fixed) byId("fixed").append(listLink({ state: "fixed" }, `${counted(fixed, "cause")} fixed`), " in all");
  if (upstream) byId("fixed").append(", of which ", listLink({ state: "fixed upstream" }, `${number(upstream)} upstream`), ", and in no release yet");
  if (fixed) byId("fixed").append(".");
  const interpreted = matching({ runtime: "any" }).length;
  const words = { confirmed: "confirmed", contradicted: "contradicted", differs: "failing in another way", "not run": "not yet run" };
  const counts = data.choices.runtime.map((runtime) => [runtime, matching({ runtime }).length]).filter(([, count]) => count);
  const links = counts.flatMap(([runtime, count]) => [", ", listLink({ runtime }, `${count} ${words[runtime]}`)]).slice(1);
  if (interpreted) byId("runtime").append(`The interpreter's ${counted(interpreted, "cause")}, on the real runtime: `, ...links, ".");
}

/** Its address is made again before it is used, since the reader may have chosen another time. */
function listLink(wanted, text, attributes = {}) {
  const renew = (event) => event.currentTarget.setAttribute("href", address(wanted));
  const follow = (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    show(wanted);
    goTo("causes-title");
  };
  return make("a", { href: address(wanted), onclick: follow, onpointerenter: renew, onfocus: renew, ...attributes }, text);
}

/** An address that names one cause or one op opens at it. */
function goToNamed() {
  const { family, op } = chosen();
  if (family || op) goTo("causes-title");
}

// A typed word makes one history entry, not one for each letter. Changing a filter leaves the view of a single cause.
for (const part of [form, form.elements.since]) {
  part.addEventListener("input", (event) => {
    const { family, ...wanted } = chosen();
    show(event.target === form.elements.since ? { family, ...wanted } : wanted, event.target.matches("input") ? event.target : null);
  });
}
form.addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => {
  show({ q: chosen().q });
  form.elements.q.focus();
});
byId("more").addEventListener("click", () => {
  const before = byId("list").children.length;
  history.replaceState({ shown: before + PAGE }, "");
  draw();
  byId("list").children[before].firstChild.focus();
});
addEventListener("hashchange", () => {
  typingIn = null;
  readAddress();
  goToNamed();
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
summaryLines();
addEventListener("load", goToNamed);

const PAGE = 100; // rows drawn at a time, which keeps thousands of findings quick
const FILTERS = ["backend", "outcome", "state", "status", "change"];
const form = byId("filters");
const severity = (row) => (data.outcomes.includes(row.outcome) ? data.outcomes.indexOf(row.outcome) : 99);
const ORDERS = {
  "": (a, b) => (a.state === "fixed") - (b.state === "fixed") || severity(a) - severity(b) || b.hits - a.hits,
  hits: (a, b) => b.hits - a.hits,
  newest: (a, b) => (a.first_seen < b.first_seen) - (a.first_seen > b.first_seen),
  name: (a, b) => (a.signature > b.signature) - (a.signature < b.signature),
};
let details = null; // parsed when the first row opens
let shown = PAGE;

function copyButton(label, text) {
  const copy = async (event) => {
    const button = event.currentTarget;
    try {
      await navigator.clipboard.writeText(text);
    } catch {
      const area = document.body.appendChild(make("textarea", {}, text)); // some browsers refuse a page from a file
      area.select();
      document.execCommand("copy");
      area.remove();
      button.focus();
    }
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = label), 1200);
  };
  return make("button", { type: "button", onclick: copy }, label);
}

function forShell(word) {
  return /^[\w./+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function body(row) {
  details ??= JSON.parse(byId("details").textContent);
  const found = details[row.signature] ?? {};
  const part = (title, content, kind = "") => content && make("div", { class: kind }, make("h4", {}, title), content);
  const block = (text) => text && make("pre", { tabindex: 0 }, text);
  const ran = (each) => `${each.backend} ${each.version} (${each.evidence})${each.caveat ? `; ${each.caveat}` : ""}`;
  const others = (found.others || []).map((each) => make("div", {}, make("b", {}, each.outcome), ` on ${ran(each)}`));
  const link = /^https?:\/\//i.test(row.link) ? make("a", { href: row.link, rel: "noreferrer" }, row.link) : row.link;
  return make("div", { class: "body" },
    part("Program", block(found.program), "whole"),
    part("Expected, from eager PyTorch", block(found.expected)),
    part("Actual", block(found.error || [found.actual, row.summary].filter(Boolean).join("\n"))),
    part("Culprit", row.culprit && make("code", {}, row.culprit)),
    part("What really ran", ran({ ...row, backend: found.backend || row.backend, caveat: found.caveat })),
    part("Other backends", others.length ? make("div", {}, others) : ""),
    part("Seen", row.first_seen && `${row.first_seen.slice(0, 10)} to ${row.last_seen.slice(0, 10)}`),
    part("Link", link, "whole"),
    part("Note", row.note, "whole"),
    make("div", { class: "whole" },
      copyButton("Copy the replay command", `fuzz replay ${forShell(`${data.corpus}/${row.case}`)}`),
      found.report && copyButton("Copy the bug report", found.report)));
}

function finding(row) {
  const tags = [row.change === "new" && "new", row.state !== "failing" && row.state, row.status !== "new" && row.status];
  const fill = (event) => event.target.children.length === 1 && event.target.append(body(row));
  return make("details", { ontoggle: fill }, make("summary", {},
    make("span", { class: `outcome ${row.outcome}` }, row.outcome),
    make("span", {}, make("span", { class: "name" }, row.signature), make("span", { class: "said quiet" }, row.summary)),
    make("span", { class: "tags quiet" }, tags.map((tag) => tag && make("span", { class: `tag ${tag}` }, tag)),
      `${row.evidence}, ${row.hits} hit${row.hits === 1 ? "" : "s"}`)));
}

function passes(row, name) {
  const wanted = form.elements[name].value;
  return !wanted || (wanted === "any" ? row[name] !== "" : row[name] === wanted);
}

function draw() {
  const words = form.elements.q.value.toLowerCase().split(/\s+/);
  const rows = data.findings.filter((row) => FILTERS.every((name) => passes(row, name)) && words.every((word) => row.text.includes(word)));
  const families = groupBy(rows.sort(ORDERS[form.elements.sort.value]), (row) => row.family);
  const visible = groupBy([...families.values()].flat().slice(0, shown), (row) => row.family);
  byId("list").replaceChildren(...[...visible].map(([family, members]) =>
    make("div", { class: "family" }, make("h3", {}, `${family} (${families.get(family).length})`), members.map(finding))));
  byId("count").textContent = `${rows.length} of ${data.findings.length} findings, in ${families.size} famil${families.size === 1 ? "y" : "ies"}`;
  byId("more").hidden = rows.length <= shown;
  for (const button of byId("changes").children) button.setAttribute("aria-pressed", button.value === form.elements.change.value);
}

function filtersChanged() {
  const chosen = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", `#${chosen.toString() || "all"}`);
  shown = PAGE;
  draw();
}

/** With no filter in the address, the page opens on what changed, if anything did. */
function readAddress() {
  const anyChange = data.findings.some((row) => row.change);
  const wanted = new URLSearchParams(location.hash.slice(1) || (anyChange ? "change=any" : ""));
  for (const name of [...FILTERS, "q", "sort"]) {
    form.elements[name].value = wanted.get(name) ?? "";
    if (form.elements[name].selectedIndex < 0) form.elements[name].value = "";
  }
  shown = PAGE;
  draw();
}

for (const row of data.findings) {
  row.text = [row.signature, row.family, row.culprit, row.ops, row.summary, row.note, row.link].join(" ").toLowerCase();
}
const usual = { outcome: data.outcomes, state: ["failing", "regressed", "fixed"], status: data.statuses, change: ["any", "new", "regressed", "fixed"] };
for (const name of FILTERS) {
  const values = new Set([...(usual[name] ?? []), ...data.findings.map((row) => row[name]).filter(Boolean)]);
  form.elements[name].append(make("option", { value: "" }, "all"), ...[...values].map((value) => make("option", { value }, value)));
}
for (const kind of ["new", "regressed", "fixed", ""]) {
  const choose = () => {
    form.reset();
    form.elements.change.value = kind;
    filtersChanged();
  };
  const count = data.findings.filter((row) => !kind || row.change === kind).length;
  byId("changes").append(make("button", { type: "button", value: kind, onclick: choose }, make("strong", { class: kind }, String(count)), kind || "in all"));
}
form.addEventListener("input", filtersChanged);
form.addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", () => {
  shown += PAGE;
  draw();
  document.querySelectorAll("summary")[shown - PAGE].focus();
});
addEventListener("hashchange", readAddress);
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== form.elements.q) {
    event.preventDefault();
    form.elements.q.focus();
  }
});
readAddress();

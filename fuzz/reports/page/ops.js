const MARKS = { agrees: "\u2713", runs: "\u25cb", fails: "\u2717", unsupported: "\u2205", "never tried": "\u00b7" };

/** The number in a cell counts the causes that its link opens. */
function opsGrid() {
  const key = (op, backend) => JSON.stringify([op, backend]);
  const statuses = new Map(data.ops.map(([op, backend, status]) => [key(op, backend), status]));
  const counts = new Map();
  for (const pair of data.causes.flatMap((cause) => cause.ops)) counts.set(key(...pair), (counts.get(key(...pair)) ?? 0) + 1);
  const backends = [...new Set(data.ops.map(([, backend]) => backend))].sort();
  const cell = (op, backend) => {
    const [status, count] = [statuses.get(key(op, backend)) ?? "never tried", counts.get(key(op, backend))];
    const [mark, label] = [MARKS[status] ?? "?", `${op} on ${backend}: ${status}`];
    const content = count ? listLink({ op, backend }, `${mark} ${count}`, { title: `${label}, ${counted(count, "cause")}` }) : mark;
    return make("td", { class: status.split(" ")[0], title: status, "aria-label": status }, content);
  };
  const heading = (backend) => {
    const evidence = (data.evidence[backend] ?? []).map((kind) => (kind === "mock" ? "mock: values not checked" : kind));
    return make("th", { scope: "col" }, backend, make("small", {}, evidence.join("; ")));
  };
  const rows = [...new Set(data.ops.map(([op]) => op))].map((op) =>
    make("tr", {}, make("th", { scope: "row", title: op }, op), backends.map((backend) => cell(op, backend))));
  const head = make("thead", {}, make("tr", {}, make("th", { scope: "col" }, "op"), backends.map(heading)));
  byId("ops").append(make("table", {}, head, make("tbody", {}, rows)));
  const keys = Object.entries(MARKS).map(([status, mark]) => make("span", { class: `key ${status.split(" ")[0]}` }, `${mark} ${status} `));
  byId("legend").append(...keys, "An op that only runs has no finding, but its values were not shown to agree. A number counts causes.");
}

opsGrid();

/** The number in a cell counts the causes that its link opens. */
function opsGrid() {
  const key = (op, backend) => JSON.stringify([op, backend]);
  const statuses = new Map(data.ops.map(([op, backend, status]) => [key(op, backend), status]));
  const counts = new Map();
  for (const [op, backend] of data.causes.flatMap((cause) => cause.ops)) counts.set(key(op, backend), (counts.get(key(op, backend)) ?? 0) + 1);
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
  const body = data.opNames.map((op) =>
    make("tr", {}, make("th", { scope: "row" }, listLink({ op }, op)), backends.map((backend) => cell(op, backend))));
  const head = make("thead", {}, make("tr", {}, make("th", { scope: "col" }, "op"), backends.map(heading)));
  byId("ops").append(make("table", {}, head, make("tbody", {}, body)));
  const keys = Object.keys(MARKS).map((status) => statusOf(status));
  byId("legend").append(...keys, "An op that only runs has no finding, but its values were not shown to agree. A number counts causes.");
}

opsGrid();

const COLOURS = ["accent", "warn", "good", "other", "bad", "quiet"].map((name) => `var(--${name})`);
const MARKS = { agrees: "\u2713", fails: "\u2717", unsupported: "\u2205", "never tried": "\u00b7" };

/** `series` maps a backend to its points: a time and a number. */
function lineChart(id, series, label) {
  const points = Object.values(series).flat();
  if (!points.length) return byId(id).append(make("p", { class: "quiet" }, "No run is recorded yet."));
  const [width, height, left, right, top, bottom] = [520, 210, 48, 20, 14, 26];
  const times = points.map(([time]) => Date.parse(time)).filter(Number.isFinite);
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const highest = Math.max(2, ...points.map(([, value]) => value));
  const unit = 2 * 10 ** Math.floor(Math.log10(highest / 2));
  const ceiling = Math.ceil(highest / unit) * unit;
  const x = (time) => left + (last > first ? (Date.parse(time) - first) / (last - first) : 0.5) * (width - left - right);
  const y = (value) => height - bottom - (value / ceiling) * (height - top - bottom);
  const stamp = (time) => (Number.isFinite(time) ? new Date(time).toISOString().slice(0, 16).replace("T", " ") : "");
  const axes = [0, ceiling / 2, ceiling].flatMap((value) => [
    make("line", { x1: left, x2: width - right, y1: y(value), y2: y(value), stroke: "var(--line)" }),
    make("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, String(value)),
  ]);
  axes.push(make("text", { x: left, y: height - 8 }, stamp(first)), make("text", { x: width - right, y: height - 8, "text-anchor": "end" }, stamp(last)));
  const colour = (index) => COLOURS[index % COLOURS.length];
  const lines = Object.entries(series).flatMap(([backend, own], index) => [
    make("polyline", { points: own.map(([time, value]) => `${x(time)},${y(value)}`).join(" "), fill: "none", stroke: colour(index), "stroke-width": 2 }),
    ...own.slice(-60).map(([time, value]) => make("circle", { cx: x(time), cy: y(value), r: 3.5, fill: colour(index) }, make("title", {}, `${backend}: ${value} at ${time}`))),
  ]);
  const keys = Object.entries(series).map(([backend, own], index) =>
    make("span", { class: "key" }, make("span", { style: `color: ${colour(index)}` }, "\u25cf "), `${backend} ${own.at(-1)[1]} `));
  byId(id).append(make("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label }, axes, lines), make("p", {}, keys));
}

function opsGrid() {
  const backends = [...new Set(data.ops.map(([, backend]) => backend))].sort();
  const rows = [...groupBy(data.ops, ([op]) => op)].map(([op, cells]) => make("tr", {}, make("th", { scope: "row", title: op }, op), backends.map((backend) => {
    const [, , status, count] = cells.find((cell) => cell[1] === backend) ?? [op, backend, "never tried", 0];
    const link = { href: `#${new URLSearchParams({ q: op, backend })}`, tabindex: -1, onclick: () => byId("findings-title").scrollIntoView() };
    const mark = MARKS[status] ?? "?";
    return make("td", { class: status.split(" ")[0], title: status, "aria-label": status }, count ? make("a", link, `${mark} ${count}`) : mark);
  })));
  const length = Math.max(20, Math.ceil(rows.length / 3));
  for (let start = 0; start < rows.length; start += length) {
    const head = make("tr", {}, ["op", ...backends].map((name) => make("th", { scope: "col" }, name)));
    byId("ops").append(make("table", {}, make("thead", {}, head), make("tbody", {}, rows.slice(start, start + length))));
  }
  byId("legend").append(...Object.entries(MARKS).map(([status, mark]) => make("span", { class: `key ${status.split(" ")[0]}` }, `${mark} ${status} `)));
}

lineChart("growth", data.growth, "Distinct bugs over time, for each backend");
lineChart("throughput", data.throughput, "Cases a second in each run, for each backend");
opsGrid();

const COLOURS = ["accent", "warn", "good", "other", "bad", "quiet"].map((name) => `var(--${name})`);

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

lineChart("growth", data.growth, "Causes of bugs over time, for each backend");
lineChart("throughput", data.throughput, "Cases a second in each run, for each backend");

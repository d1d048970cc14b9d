/** One backend's causes of bugs against its cases. A curve that still rises says that more cases will find more. */
function growthChart(backend, { points, last, sweeps }) {
  const [width, height, left, right, top, bottom] = [280, 130, 36, 12, 10, 22];
  const [cases, causes] = points.at(-1);
  const x = (value) => left + (value / Math.max(cases, 1)) * (width - left - right);
  const y = (value) => height - bottom - (value / Math.max(causes, 1)) * (height - top - bottom);
  const axes = [...new Set([0, causes])].flatMap((value) => [
    make("line", { x1: left, x2: width - right, y1: y(value), y2: y(value), stroke: "var(--line)" }),
    make("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, number(value)),
  ]);
  axes.push(make("text", { x: left, y: height - 6 }, "0"), make("text", { x: width - right, y: height - 6, "text-anchor": "end" }, counted(cases, "case")));
  const line = make("polyline", { points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" "), fill: "none", stroke: "var(--accent)", "stroke-width": 2 });
  const dots = points.slice(1).map(([a, b]) => make("circle", { cx: x(a), cy: y(b), r: 2.5, fill: "var(--accent)" }, make("title", {}, `${counted(b, "cause")} after ${counted(a, "case")}`)));
  const label = `${backend}: ${counted(causes, "cause")} in ${counted(cases, "case")}`;
  return make("figure", {},
    make("figcaption", {}, `${backend}: ${counted(causes, "cause")}`),
    make("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label }, axes, line, dots),
    make("p", { class: "quiet" }, `Its last real run found ${number(last[1])} in ${counted(last[0], "case")}. `, sweeps.join(" ") || "It has had no sweep."));
}

byId("charts").append(...Object.entries(data.growth).map(([backend, chart]) => growthChart(backend, chart)));
if (!byId("charts").children.length) byId("charts").append(make("p", { class: "quiet" }, "No run is recorded yet."));

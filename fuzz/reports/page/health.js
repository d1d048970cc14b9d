/** How each backend fared in one night, or in one batch of runs. */
function drawHealth(batch) {
  if (!batch) return byId("health").replaceChildren();
  const amiss = [...new Set(batch.health.map((line) => line.amiss))].filter(Boolean)
    .map((words) => `${batch.health.filter((line) => line.amiss === words).map((line) => line.label).join(", ")} ${words}`);
  const verdict = amiss.length || batch.problems.length
    ? make("ul", { class: "fails" }, [...amiss, ...batch.problems].map((text) => make("li", {}, text)))
    : make("p", { class: "agrees" }, "Every backend ran, with enough cases.");
  const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
  const ran = batch.health.filter((line) => line.cases || line.swept);
  const columns = [
    ["Cases", (line) => number(line.cases)],
    ["Unchecked", (line) => (line.cases ? percent(line.unchecked) : "")],
    ["New bugs", (line) => line.bugs],
    ["New refusals", (line) => line.refusals],
    ["Cases a second", (line) => (line.cases ? line.rate : "")],
  ];
  if (ran.some((line) => line.swept)) columns.push(["Cells swept", (line) => number(line.swept)]);
  const row = (line) =>
    make("tr", {}, make("th", { scope: "row" }, line.label),
      columns.map(([, cell], index) => make("td", index || !line.amiss ? {} : { class: "fails" }, cell(line))));
  const headings = ["Backend", ...columns.map(([heading]) => heading)];
  byId("health").replaceChildren(
    make("h2", {}, `${batch.night ? "The night" : "The runs"} of ${minute(batch.started)} UTC`),
    make("div", { class: "health" },
      ran.length > 0 && make("table", {}, make("thead", {}, make("tr", {}, headings.map((text) => make("th", { scope: "col" }, text)))), make("tbody", {}, ran.map(row))),
      verdict));
}

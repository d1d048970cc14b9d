/** How each backend fared in one night, or in one batch of runs. */
function drawHealth(batch) {
  if (!batch) return byId("health").replaceChildren();
  const amiss = [...new Set(batch.health.map((line) => line.at(-1)))].filter(Boolean)
    .map((words) => `${batch.health.filter((line) => line.at(-1) === words).map(([label]) => label).join(", ")} ${words}`);
  const verdict = amiss.length || batch.problems.length
    ? make("ul", { class: "fails" }, [...amiss, ...batch.problems].map((text) => make("li", {}, text)))
    : make("p", { class: "agrees" }, "Every backend ran, with enough cases.");
  const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
  const row = ([label, cases, unchecked, bugs, refusals, rate, problem]) =>
    make("tr", {}, make("th", { scope: "row" }, label),
      [number(cases), percent(unchecked), bugs, refusals, rate].map((cell, index) => make("td", index || !problem ? {} : { class: "fails" }, cell)));
  const ran = batch.health.filter(([, cases]) => cases);
  const headings = ["Backend", "Cases", "Unchecked", "New bugs", "New refusals", "Cases a second"];
  byId("health").replaceChildren(
    make("h2", {}, `${batch.night ? "The night" : "The runs"} of ${minute(batch.started)} UTC`),
    make("div", { class: "health" },
      ran.length > 0 && make("table", {}, make("thead", {}, make("tr", {}, headings.map((text) => make("th", { scope: "col" }, text)))), make("tbody", {}, ran.map(row))),
      verdict));
}

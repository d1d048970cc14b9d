const packs = new Map();

/** Bodies are nine tenths of the data, so they stay compressed until one is opened. */
async function bodyOf(cause) {
  const number = Math.floor(cause.index / data.pack);
  if (!packs.has(number)) {
    const bytes = Uint8Array.from(atob(byId(`pack-${number}`).textContent), (letter) => letter.charCodeAt(0));
    packs.set(number, new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json());
  }
  return (await packs.get(number))[cause.index % data.pack];
}

/** A `details` element whose content is made when it first opens. */
function lazyDetails(kind, heading, content) {
  let filled = false;
  const fill = async (event) => {
    const node = event.currentTarget;
    if (filled) return;
    filled = true;
    node.append(await content());
  };
  return make("details", { class: kind, ontoggle: fill }, make("summary", {}, heading));
}

const part = (title, content, kind = "") => [content].flat().some(Boolean) && make("div", { class: kind }, make("h4", {}, title), content);
const block = (text) => text && make("pre", { tabindex: 0 }, text);
const lines = (items) => items.map((item) => make("div", {}, item));
const ran = (result) => `${result.backend} ${result.version} (${result.evidence})${result.caveat ? `; ${result.caveat}` : ""}`;

function findingParts(finding) {
  const others = finding.others.map((other) => [make("b", {}, other.outcome), ` on ${ran(other)}`]);
  const frames = finding.frames && lazyDetails("frames", "Traceback", () => block(finding.frames));
  const seen = finding.first_seen && `${finding.first_seen.slice(0, 10)} to ${finding.last_seen.slice(0, 10)}, ${counted(Number(finding.hits), "hit")}`;
  return make("div", { class: "parts" },
    part("Program", block(finding.program), "whole"),
    part("Expected, from eager PyTorch", block(finding.expected)),
    part("Actual", [block(finding.actual), frames], "actual"),
    part("Where", finding.place && make("code", {}, finding.place), "whole"),
    part("Workaround", [finding.workaround || (finding.unfinished && "None has been sought yet. Writing the bug report seeks one."), block(finding.lines)], "whole"),
    part("What really ran", ran(finding)),
    part("On the real runtime", finding.runtime),
    part("Other backends", lines(others)),
    part("Seen", lines([seen, ...finding.history].filter(Boolean))),
    make("div", { class: "whole" },
      finding.report && copyButton("Copy the bug report", () => finding.report),
      finding.unfinished && finding.case && copyButton("Copy the command that writes the bug report", () => command(["repro", forShell(`${data.corpus}/${finding.case}`), "--issue"])),
      finding.case && copyButton("Copy the replay command", () => command(["replay", forShell(`${data.corpus}/${finding.case}`)]))));
}

function otherFinding(finding) {
  const state = finding.state !== "failing" && make("span", { class: `tag ${finding.state}` }, finding.history.at(-1) ?? finding.state);
  const heading = [make("span", {}, withCode(finding.title)), " ", state, make("span", { class: "signature quiet" }, finding.signature)];
  return lazyDetails("other", heading, () => findingParts(finding));
}

async function causeBody(cause) {
  const { findings: [first, ...others], links, notes, conflicts } = await bodyOf(cause);
  const asLink = (link) => (/^https?:\/\//i.test(link) ? make("a", { href: link, rel: "noreferrer" }, link) : link);
  const own = make("a", { href: `#${new URLSearchParams({ family: cause.family })}` }, cause.family);
  return make("div", { class: "body" },
    findingParts(first),
    make("div", { class: "parts" },
      part("Cause", own),
      part("This finding", first.signature),
      part("Link", lines(links.map(asLink)), "whole"),
      part("Note", lines(notes), "whole"),
      part("Decisions in conflict", lines(conflicts), "whole conflict")),
    decisionForm(cause),
    part(counted(others.length, "other symptom"), others.map(otherFinding)));
}

function causeRow(cause) {
  const [state] = cause.state;
  const tag = (kind, text = kind) => make("span", { class: `tag ${kind}` }, text);
  const tags = [
    cause.change[0] === "new" && tag("new"),
    state !== "failing" && tag(state, cause.state_since || state),
    ...cause.status.filter((status) => status !== "new").map((status) => tag("status", status)),
    cause.conflict && tag("conflict", "decisions in conflict"),
    ...cause.runtime.filter((verdict) => verdict !== "not run").map((verdict) => tag(verdict, `runtime: ${verdict}`)),
  ];
  return lazyDetails("cause", [
    make("span", { class: `outcome ${cause.outcome[0]}` }, cause.outcome[0]),
    make("span", {}, make("span", { class: "name" }, withCode(cause.title)), make("span", { class: "reason quiet" }, cause.reason)),
    make("span", { class: "tags quiet" }, tags, `${cause.backend.join(", ")}, ${counted(cause.findings, "finding")}`),
  ], () => causeBody(cause));
}

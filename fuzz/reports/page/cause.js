const packs = new Map();

/** Bodies are nine tenths of the data, so they stay compressed until one is opened. */
async function bodyOf(cause) {
  const number = Math.floor(cause.place / data.pack);
  if (!packs.has(number)) {
    const bytes = Uint8Array.from(atob(byId(`pack-${number}`).textContent), (each) => each.charCodeAt(0));
    packs.set(number, new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json());
  }
  return (await packs.get(number))[cause.place % data.pack];
}

/** A `details` element whose content is made when it first opens. */
function opening(kind, heading, content) {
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
const lines = (items) => items.map((each) => make("div", {}, each));
const ran = (each) => `${each.backend} ${each.version} (${each.evidence})${each.caveat ? `; ${each.caveat}` : ""}`;

function findingParts(found) {
  const others = (found.others || []).map((each) => [make("b", {}, each.outcome), ` on ${ran(each)}`]);
  const frames = found.frames && opening("frames", "Traceback", () => block(found.frames));
  const seen = found.first_seen && `${found.first_seen.slice(0, 10)} to ${found.last_seen.slice(0, 10)}, ${counted(Number(found.hits), "hit")}`;
  return make("div", { class: "parts" },
    part("Program", block(found.program), "whole"),
    part("Expected, from eager PyTorch", block(found.expected)),
    part("Actual", [block(found.actual), frames], "actual"),
    part("Where", found.place && make("code", {}, found.place), "whole"),
    part("Workaround", [found.workaround, block(found.lines)], "whole"),
    part("What really ran", ran(found)),
    part("On the real runtime", found.runtime),
    part("Other backends", lines(others)),
    part("Seen", lines([seen, ...found.history].filter(Boolean))),
    make("div", { class: "whole" },
      found.report && copyButton("Copy the bug report", () => found.report),
      found.case && copyButton("Copy the replay command", () => command(["replay", forShell(`${data.corpus}/${found.case}`)]))));
}

function otherFinding(found) {
  const state = found.state !== "failing" && make("span", { class: `tag ${found.state}` }, found.history.at(-1) ?? found.state);
  const heading = [make("span", {}, withCode(found.title)), " ", state, make("span", { class: "signature quiet" }, found.signature)];
  return opening("other", heading, () => findingParts(found));
}

async function causeBody(cause) {
  const { findings: [first, ...others], links, notes, conflicts } = await bodyOf(cause);
  const asLink = (link) => (/^https?:\/\//i.test(link) ? make("a", { href: link, rel: "noreferrer" }, link) : link);
  const own = make("a", { href: `#${new URLSearchParams({ family: cause.family })}` }, cause.family);
  return make("div", { class: "body" },
    findingParts(first),
    make("div", { class: "parts" },
      part("Family", own),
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
  return opening("cause", [
    make("span", { class: `outcome ${cause.outcome[0]}` }, cause.outcome[0]),
    make("span", {}, make("span", { class: "name" }, withCode(cause.title)), make("span", { class: "reason quiet" }, cause.reason)),
    make("span", { class: "tags quiet" }, tags, `${cause.backend.join(", ")}, ${counted(cause.findings, "finding")}`),
  ], () => causeBody(cause));
}

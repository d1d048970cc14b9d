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
  const onIt = finding.mode ? [`--backend=${forShell(`${finding.backend.split(/[:@]/)[0]}:mode=${finding.mode}`)}`] : [];
  const file = forShell(`${data.corpus}/${finding.case}`);
  const setUp = finding.mode === "simulator" ? [" Set it up once with ", make("code", {}, `backends --install ${onIt[0].split("=").slice(1).join("=").replaceAll("'", "")}`), "."] : [];
  return make("div", { class: "parts" },
    part("Program", block(finding.program), "whole"),
    part("Expected, from eager PyTorch", block(finding.expected)),
    part("Actual", [block(finding.actual), frames], "actual"),
    part("Where", finding.place && make("code", {}, finding.place), "whole"),
    part("Workaround", [finding.workaround || (finding.unfinished && "None has been sought yet. Writing the bug report seeks one."), block(finding.lines)], "whole"),
    part("What really ran", ran(finding)),
    part("To replay it", finding.mode && [`The replay command needs the ${finding.mode}, since the mock computes no values.`, ...setUp]),
    part("On the real runtime", finding.runtime),
    part("Other backends", lines(others)),
    part("Seen", lines([seen, ...finding.history].filter(Boolean))),
    make("div", { class: "whole" },
      finding.report && copyButton("Copy the bug report", () => finding.report),
      finding.unfinished && finding.case && copyButton("Copy the command that writes the bug report", () => command(["repro", file, ...onIt, "--issue"])),
      finding.case && copyButton("Copy the replay command", () => command(["replay", file, ...onIt]))));
}

function otherFinding(finding) {
  const state = finding.state !== "failing" && make("span", { class: `tag ${finding.state}` }, finding.history.at(-1) ?? finding.state);
  const heading = [make("span", {}, withCode(finding.title)), " ", state, make("span", { class: "signature quiet" }, finding.signature)];
  return lazyDetails("other", heading, () => findingParts(finding));
}

/** The finding at `leading` is shown in full, and the others follow. */
async function causeBody(cause, leading) {
  const { findings, links, notes, conflicts } = await unpacked("cause", cause.index);
  const [first, others] = [findings[leading], findings.filter((_, index) => index !== leading)];
  const asLink = (link) => (/^https?:\/\//i.test(link) ? make("a", { href: link, rel: "noreferrer" }, link) : link);
  const own = listLink({ family: cause.family }, cause.family);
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

const rows = new Map(); // they are kept, so that a cause stays open, with what was typed in it, when the list changes

/** In the list of one op's causes, each is shown by a finding of that op. */
function causeRow(cause, wanted) {
  const leading = (wanted.op && cause.ops.find(([op, backend]) => op === wanted.op && (!wanted.backend || backend === wanted.backend))?.[2]) || 0;
  const [[state], key] = [cause.state, `${leading} ${cause.family}`];
  const tag = (kind, text = kind) => make("span", { class: `tag ${kind}` }, text);
  const tags = [
    cause.change[0]?.startsWith("new") && tag("new"),
    cause.state.includes("fixed upstream") ? tag("fixed", "fixed upstream, not released") : state !== "failing" && tag(state, cause.state_since || state),
    ...cause.status.filter((status) => status !== "new").map((status) => tag("status", status)),
    cause.conflict && tag("conflict", "decisions in conflict"),
    ...cause.runtime.filter((verdict) => verdict !== "not run").map((verdict) => tag(verdict, `runtime: ${verdict}`)),
  ];
  if (!rows.has(key)) rows.set(key, lazyDetails("cause", [], () => causeBody(cause, leading)));
  rows.get(key).firstChild.replaceChildren(
    make("span", { class: `outcome ${cause.outcome[0]}` }, cause.outcome[0]),
    make("span", {}, make("span", { class: "name" }, withCode(cause.titles[leading] ?? cause.title)), make("span", { class: "reason quiet" }, cause.reason)),
    make("span", { class: "tags quiet" }, tags, `${cause.backend.join(", ")}, ${counted(cause.findings, "finding")}`));
  return rows.get(key);
}

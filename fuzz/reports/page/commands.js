/** `textOf` is called at the click, since what it gives may have been edited. */
function copyButton(label, textOf) {
  const copy = async (event) => {
    const [button, text] = [event.currentTarget, textOf()];
    try {
      await navigator.clipboard.writeText(text);
    } catch {
      const area = document.body.appendChild(make("textarea", {}, text)); // some browsers refuse a page from a file
      area.select();
      document.execCommand("copy");
      area.remove();
      button.focus();
    }
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = label), 1200);
  };
  return make("button", { type: "button", onclick: copy }, label);
}

function forShell(word) {
  return /^[\w./+:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** `folders` are those that the command reads; each is named only if it is not the default. */
function command(words, ...folders) {
  const flags = folders.filter((name) => data[name] !== name).map((name) => `--${name}=${forShell(data[name])}`);
  return [byId("command").value.trim(), ...words, ...flags].join(" ");
}

/** The page is a file and can write nothing, so it gives the command that records a decision. */
function decisionForm(cause) {
  const statuses = data.choices.status.map((value) => make("option", { value }, value));
  const fields = {
    status: make("select", {}, statuses),
    link: make("input", { type: "url", placeholder: "https://" }),
    note: make("input", {}),
  };
  fields.status.value = cause.status[0] === "new" ? "confirmed" : cause.status[0];
  const flags = () => Object.entries(fields).filter(([, field]) => field.value).map(([name, field]) => `--${name}=${forShell(field.value)}`);
  const text = () => command(["triage", forShell(cause.family), ...flags()], "results");
  const shown = make("pre", { class: "whole" }, text());
  const refresh = () => (shown.textContent = text());
  byId("command").addEventListener("input", refresh);
  return make("form", { class: "decision", oninput: refresh, onsubmit: (event) => event.preventDefault() },
    make("label", {}, "Decide ", fields.status), make("label", {}, "Link ", fields.link), make("label", {}, "Note ", fields.note),
    copyButton("Copy the triage command", text), shown);
}

byId("command").value = remembered("command") ?? byId("command").value;
byId("command").addEventListener("input", () => remembered("command", byId("command").value));

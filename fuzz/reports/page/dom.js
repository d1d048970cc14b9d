"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

/** Children are nodes or strings, and a string is always text: nothing from the data is ever read as markup. */
function make(tag, attributes, ...children) {
  const drawn = ["svg", "polyline", "circle", "line", "text", "title"].includes(tag);
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const number = (count) => count.toLocaleString("en");
const minute = (time) => time.slice(0, 16).replace("T", " ");

/** A title has its names between backticks. */
const withCode = (title) => title.split("`").map((part, index) => (index % 2 ? make("code", {}, part) : part));

/** Scrolls to a part of the page, and moves the keyboard focus there. */
function goTo(id) {
  byId(id).focus({ preventScroll: true });
  (byId(id).closest("section") ?? byId(id)).scrollIntoView();
}

for (const button of document.querySelectorAll("[data-to]")) button.addEventListener("click", () => goTo(button.dataset.to));

/** A browser may refuse storage to a page from a file. The setting then lasts until the page is closed. */
function remembered(key, value) {
  try {
    if (value !== undefined) localStorage.setItem(`fuzz ${key}`, value);
    return localStorage.getItem(`fuzz ${key}`);
  } catch {
    return null;
  }
}

const root = document.documentElement;
if (remembered("theme")) root.dataset.theme = remembered("theme");
byId("theme").addEventListener("click", () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  remembered("theme", (root.dataset.theme = dark ? "light" : "dark"));
});

const packs = new Map();

/** The body of a cause or an op. Bodies are nine tenths of the data, so they stay compressed until one is opened. */
async function unpacked(kind, index) {
  const id = `${kind}-pack-${Math.floor(index / data.pack)}`;
  if (!packs.has(id)) {
    const bytes = Uint8Array.from(atob(byId(id).textContent), (letter) => letter.charCodeAt(0));
    packs.set(id, new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json());
  }
  return (await packs.get(id))[index % data.pack];
}

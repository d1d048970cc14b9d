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
const minute = (time) => time.slice(0, 16).replace("T", " ");

/** A title has its names between backticks. */
const withCode = (title) => title.split("`").map((part, index) => (index % 2 ? make("code", {}, part) : part));

/** Scrolls to a part of the page, and moves the keyboard focus there. */
function goTo(id) {
  byId(id).focus({ preventScroll: true });
  (byId(id).closest("section") ?? byId(id)).scrollIntoView();
}

for (const button of document.querySelectorAll("[data-to]")) button.addEventListener("click", () => goTo(button.dataset.to));
byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
});

"use strict";
const input = document.getElementById("filter");
const groups = [...document.querySelectorAll("details")].map((element) => ({ element, wasOpen: element.open }));
const namesIn = (element) => [...element.querySelectorAll(".name")].map((name) => name.textContent).join(" ");
const items = [...document.querySelectorAll(".item")].map((element) => {
  const group = element.closest("details");
  const names = `${group ? namesIn(group.firstElementChild) : ""} ${namesIn(element)}`;
  return { element, group, names: names.toLowerCase() };
});
// Opening thousands of groups at once would freeze the page, and nobody could read them.
const MOST_OPENED = 200;

function applyFilter() {
  // "shop/web-0" finds the pod web-0 in a workload of the namespace shop.
  const words = input.value.toLowerCase().split(/[\s/]+/).filter(Boolean);
  const matchingGroups = new Set();
  let count = 0;
  for (const { element, group, names } of items) {
    const matches = words.every((word) => names.includes(word));
    element.hidden = !matches;
    if (matches) {
      count += 1;
      matchingGroups.add(group);
    }
  }
  for (const { element, wasOpen } of groups) {
    element.hidden = !matchingGroups.has(element);
    element.open = words.length && count <= MOST_OPENED ? true : wasOpen;
  }
  for (const section of document.querySelectorAll("section")) {
    section.hidden = Boolean(section.querySelector(".item")) && !section.querySelector(".item:not([hidden])");
  }
  const found = `${count.toLocaleString("en")} ${count === 1 ? "match" : "matches"}`;
  document.getElementById("matches").textContent = words.length ? found : "";
}

input.addEventListener("input", applyFilter);
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && document.activeElement !== input) {
    event.preventDefault();
    input.focus();
  }
});

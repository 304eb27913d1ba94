"use strict";

const compareText = new Intl.Collator(undefined, { numeric: true }).compare;

// The first click sorts text ascending and numbers descending. "n/a" always sorts last.
function sortByColumn(header) {
  const isText = header.classList.contains("t");
  const isAscending = header.ariaSort ? header.ariaSort === "descending" : isText;
  const body = header.closest("table").tBodies[0];
  const entries = [...body.rows].map((row) => {
    const text = row.cells[header.cellIndex].textContent;
    return { row, key: isText ? text : parseFloat(text.replaceAll(",", "")) };
  });
  const compareKeys = isText ? compareText : (a, b) => a - b;
  const direction = isAscending ? 1 : -1;
  entries.sort(
    (a, b) => Number.isNaN(a.key) - Number.isNaN(b.key) || direction * compareKeys(a.key, b.key),
  );
  for (const cell of header.parentElement.cells) cell.ariaSort = null;
  header.ariaSort = isAscending ? "ascending" : "descending";
  body.replaceChildren(...entries.map((entry) => entry.row));
  header.closest(".scroll").scrollTop = 0;
}

for (const header of document.querySelectorAll(".sortable th")) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  header.append(button);
  header.addEventListener("click", () => sortByColumn(header));
}

// Case, accents and separators are ignored, so "Teddy bear" matches "teddy_bear".
function splitIntoTokens(text) {
  const normalisedText = text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
  return normalisedText.split(/[\s\u200c_.,/()-]+/);
}

// The table rows and curves that the search filters, each with the class names that it shows.
const searchEntries = [];
for (const table of document.querySelectorAll("table:has([data-class-column])")) {
  const headers = [...table.querySelectorAll("[data-class-column]")];
  for (const row of table.tBodies[0].rows) {
    const names = headers.map((header) => row.cells[header.cellIndex].textContent);
    searchEntries.push({ element: row, names: names.filter((name) => name !== "(background)") });
  }
}
for (const figure of document.querySelectorAll(".curves figure")) {
  searchEntries.push({ element: figure, names: [figure.querySelector("b").textContent] });
}
const classNames = new Set(searchEntries.flatMap((entry) => entry.names));

function filterClasses(query) {
  const queryTokens = splitIntoTokens(query);
  const matchingNames = new Set(
    [...classNames].filter((name) => {
      const key = splitIntoTokens(name).join("");
      return queryTokens.every((token) => key.includes(token));
    }),
  );
  const hasQuery = query.trim() !== "";
  for (const { element, names } of searchEntries) {
    element.hidden = hasQuery && !names.some((name) => matchingNames.has(name));
  }
  for (const container of document.querySelectorAll(".long, .curves")) container.scrollTop = 0;
  const counts = [matchingNames, classNames].map((names) => names.size.toLocaleString("en"));
  const countText = `${counts[0]} of ${counts[1]} class${classNames.size === 1 ? "" : "es"}`;
  document.getElementById("match-count").value = hasQuery ? countText : "";
}

const searchInput = document.getElementById("class-filter");
searchInput.closest("search").hidden = !classNames.size;
searchInput.addEventListener("input", () => filterClasses(searchInput.value));

const dialog = document.getElementById("enlargement");
for (const button of document.querySelectorAll(".enlarge")) {
  button.addEventListener("click", () => {
    const caption = button.closest("figure").querySelector("figcaption");
    const content = button.querySelector("template")?.content ?? button.firstElementChild;
    dialog.querySelector("figure").replaceChildren(caption.cloneNode(true), content.cloneNode(true));
    dialog.showModal();
  });
}

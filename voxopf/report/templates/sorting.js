// Sorts tables by their headings. A cell sorts by its data-v if it has one, and else by its text.
const collator = new Intl.Collator("en", {numeric: true});

function sortKey(cell) {
  const text = cell.dataset.v ?? cell.textContent;
  return {text, number: Number(text.replaceAll(",", "")), isEmpty: text === "" || text === "n/a"};
}

// Empty cells go last either way.
function sortedBy(rows, keyOf, sign) {
  const keyed = rows.map(row => [keyOf(row), row]);
  keyed.sort(([a], [b]) => a.isEmpty - b.isEmpty || sign * (a.number - b.number || collator.compare(a.text, b.text)));
  return keyed.map(([, row]) => row);
}

function markSorted(headings, column, sign) {
  for (const heading of headings) heading.removeAttribute("aria-sort");
  headings[column]?.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

for (const table of document.querySelectorAll("table.sortable")) {
  const headings = [...[...table.tHead.rows].at(-1).cells], body = table.tBodies[0];
  const cellAt = (row, column) => [...row.cells].flatMap(cell => Array(cell.colSpan).fill(cell))[column];
  for (const [column, heading] of headings.entries()) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    heading.onclick = () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      body.replaceChildren(...sortedBy([...body.rows], row => sortKey(cellAt(row, column)), sign));
      markSorted(headings, column, sign);
    };
  }
}

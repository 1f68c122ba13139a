// The sort and the filter are kept for as long as the tab is open.
const body = document.querySelector("tbody"), headings = document.querySelector("thead tr").cells;
const filter = document.getElementById("filter"), unsorted = [...body.rows];
const collator = new Intl.Collator("en", {numeric: true});
let state = {column: -1, sign: 1, filter: ""};
try {
  state = JSON.parse(sessionStorage[location.pathname]);
} catch {}  // Nothing is kept yet, or the browser keeps nothing.

function sorted() {
  if (!headings[state.column]) return unsorted;
  const keyed = unsorted.map(row => [row.cells[state.column].textContent, row]);
  const number = text => Number(text.replaceAll(",", ""));
  // Empty cells go last either way.
  keyed.sort(([a], [b]) => !a - !b || state.sign * (number(a) - number(b) || collator.compare(a, b)));
  return keyed.map(([, row]) => row);
}

function matches(row) {
  return !state.filter || [...row.cells].some(cell => cell.textContent.toLowerCase().includes(state.filter.toLowerCase()));
}

function show(change = {}) {
  Object.assign(state, change);
  try {
    sessionStorage[location.pathname] = JSON.stringify(state);
  } catch {}
  document.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  headings[state.column]?.setAttribute("aria-sort", state.sign > 0 ? "ascending" : "descending");
  const rows = sorted().filter(matches);
  body.replaceChildren(...rows);
  filter.value = state.filter;
  document.getElementById("count").value = `${rows.length} of ${unsorted.length}`;
}

const from = unsorted.find(row => row.cells[0].textContent === [...asked.values()][0]);
const order = asked.has("before") ? [...sorted()].reverse() : sorted();
const onward = order.slice(order.indexOf(from) + 1).find(row => matches(row) && row.querySelector("a"));
if (document.body.hidden && from && onward) {
  location.replace(onward.querySelector("a").href);
} else {
  document.body.hidden = false;
  show();
  from?.classList.add("last");
  from?.scrollIntoView({block: "center"});
}
for (const heading of document.querySelectorAll("thead th")) {
  const column = heading.cellIndex;
  heading.onclick = () => show({column, sign: column === state.column ? -state.sign : 1});
}
filter.oninput = () => show({filter: filter.value});

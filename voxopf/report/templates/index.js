// Sorts and filters the index, keeps the study's verdicts, and passes a reviewer from scan to scan.
// Only one page of rows is in the document at a time, which keeps thousands of scans quick.
const PAGE = 500;
const element = id => document.getElementById(id);
const cohort = JSON.parse(element("cohort").textContent), study = new Study("", cohort);
const body = document.querySelector("tbody"), headings = [...document.querySelector("thead tr").cells];
const VERDICT = headings.findIndex(heading => heading.id === "verdict");
const scans = [...body.rows].map((row, n) => ({
  row, name: row.cells[0].textContent, result: cohort.results[n], link: row.querySelector("a"),
  page: row.querySelector("a")?.getAttribute("href"), hasResult: row.cells[2].textContent.match(/ok|refused/),
}));
const order = {column: -1, sign: 1, filter: "", only: "", ...study.get("order")};
let first = 0, unsaved = 0;
body.replaceChildren();

function readVerdicts() {
  for (const scan of scans) {
    const {row} = study.review(scan.name), cell = scan.row.cells[VERDICT];
    scan.state = stateOf(row, scan.result);
    const verdict = scan.state === "out_of_date" ? `out of date (was ${row.verdict})` : scan.state;
    const text = [verdict, row.note].filter(Boolean).join(": ");
    if (cell.textContent !== text) {
      cell.textContent = text;
      cell.className = `text ${scan.state}`;
    }
  }
  const reviews = study.names().map(name => study.review(name));
  unsaved = reviews.filter(own => !own.isSaved).length;
  const count = state => scans.filter(scan => scan.hasResult && scan.state === state).length;
  const stale = count("out_of_date");
  element("progress").value = `${count("accept")} accepted, ${count("reject")} rejected, ${count("") + stale} left to review`
    + (stale ? `, of which ${counted(stale, "has a verdict that is", "have verdicts that are")} out of date.` : ".");
  element("unsaved").textContent =
    !study.canKeep ? "This browser keeps nothing for these pages, so verdicts are lost unless you save each at once."
    : unsaved ? `${counted(unsaved, "verdict is", "verdicts are")} not yet saved.`
    : reviews.some(own => !own.isInFolder) ? "To apply the verdicts, put review.tsv in this folder and run voxopf again." : "";
}

function sorted() {
  const keyOf = scan => sortKey(order.column === VERDICT ? {dataset: {v: scan.state}} : scan.row.cells[order.column]);
  return headings[order.column] ? sortedBy(scans, keyOf, order.sign) : scans;
}

function matches(scan) {
  const isLeft = scan.hasResult && !["accept", "reject"].includes(scan.state), wanted = order.filter.toLowerCase();
  return (!order.only || (order.only === "left" ? isLeft : scan.state === order.only))
    && (!wanted || [...scan.row.cells].some(cell => cell.textContent.toLowerCase().includes(wanted)));
}

function addressOf(scan) {
  return scan.page + study.carry(scan.name, {unsaved});
}

function show(around) {
  const shown = sorted().filter(matches), at = around ? shown.indexOf(around) : first;
  first = PAGE * Math.floor(Math.max(Math.min(at, shown.length - 1), 0) / PAGE);
  const page = shown.slice(first, first + PAGE);
  for (const scan of page) if (scan.link) scan.link.href = addressOf(scan);
  body.replaceChildren(...page.map(scan => scan.row));
  markSorted(headings, order.column, order.sign);
  element("filter").value = order.filter;
  element("only").value = order.only;
  element("pages").hidden = shown.length <= PAGE;
  element("earlier").disabled = !first;
  element("later").disabled = first + PAGE >= shown.length;
  element("count").value = shown.length > PAGE ? `${first + 1} to ${first + page.length} of ${shown.length}` : `${shown.length} of ${scans.length}`;
}

function reorder(change) {
  study.set("order", Object.assign(order, change));
  first = 0;
  show();
}

function refresh() {
  readVerdicts();
  show();
}

// A scan's page comes here to be passed on to the scan before or after it.
function passOn() {
  const asked = study.asked, name = asked.get("at") ?? asked.get("before") ?? asked.get("after");
  const from = scans.find(scan => scan.name === name);
  if (from && !asked.has("at")) {
    from.state = asked.get("was") ?? from.state;  // Its new verdict must not move it in the order.
    const inOrder = asked.has("before") ? [...sorted()].reverse() : sorted();
    const onward = inOrder.slice(inOrder.indexOf(from) + 1).find(scan => scan.link && matches(scan));
    if (onward) return location.replace(addressOf(onward));
    readVerdicts();
  }
  document.body.hidden = element("scans").hidden = false;
  show(from);
  from?.row.classList.add("last");
  from?.row.scrollIntoView({block: "center"});
  from?.link?.focus({preventScroll: true});
}

function save() {
  const reviews = study.names().sort(collator.compare).map(name => study.review(name));
  const text = formatReview(reviews.map(own => own.row).filter(row => row.verdict || row.note));
  const href = URL.createObjectURL(new Blob([text], {type: "text/tab-separated-values"}));
  Object.assign(document.createElement("a"), {href, download: "review.tsv"}).click();
  for (const own of reviews) if (!own.isSaved) study.change(own.row.name, {}, true);
  refresh();
}

// A spreadsheet turns the name 007 into 7, and may turn one such as 1-2 into a date.
function scanFinder() {
  const loosely = name => /^[\d.,]+$/.test(name) ? Number(name.replace(",", ".")) : name.toLowerCase(), found = new Map();
  const month = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)";
  const mangled = new RegExp(`^(\\d+([-/.]\\d+){1,2}|\\d+-${month}|${month}-\\d+|[\\d.,]+E\\+\\d+)$`);
  for (const scan of scans) {
    for (const key of [`name ${scan.name}`, `loosely ${loosely(scan.name)}`, `result ${scan.result}`]) {
      found.set(key, found.has(key) ? null : scan);
    }
  }
  return row => found.get(`name ${row.name}`) ?? found.get(`loosely ${loosely(row.name)}`)
    ?? (mangled.test(row.name) ? found.get(`result ${row.result}`) : null);
}

async function load(file) {
  try {
    const find = scanFinder(), rows = parseReview(await file.arrayBuffer()).map(row => [row, find(row)]);
    const verdicts = new Map();
    for (const [row, scan] of rows) {
      const name = scan?.name ?? row.name;
      if ((verdicts.get(name) ?? row.verdict) !== row.verdict) throw `it has two different verdicts for ${name}; keep one.`;
      verdicts.set(name, row.verdict);
    }
    // If this browser knows verdicts that the file lacks, then no file holds them all until they are saved.
    const named = new Set(verdicts.keys()), hasAny = ({row}) => row.verdict || row.note;
    const isWhole = study.names().every(name => named.has(name) || !hasAny(study.review(name)));
    let kept = 0, replaced = 0;
    for (const [row, scan] of rows) {
      const name = scan?.name ?? row.name, own = study.review(name);
      const isSame = own.row.verdict === row.verdict && own.row.note === row.note && [own.row.result, ""].includes(row.result);
      if (!own.isSaved && !isSame) {
        kept++;
        continue;
      }
      replaced += Boolean(own.row.verdict) && own.row.verdict !== row.verdict;
      study.change(name, {...row, result: row.result || (isSame ? own.row.result : scan?.result ?? "")}, isWhole || isSame && own.isSaved);
    }
    const unknown = rows.filter(([, scan]) => !scan).length;
    element("loaded").value = `Loaded ${counted(rows.length - kept, "row", "rows")}.`
      + (kept ? ` Kept ${counted(kept, "verdict", "verdicts")} that you have not yet saved, in place of the file's.` : "")
      + (replaced ? ` Replaced ${counted(replaced, "saved verdict", "saved verdicts")}.` : "")
      + (unknown ? ` ${counted(unknown, "row names", "rows name")} no scan of this study.` : "");
  } catch (problem) {
    element("loaded").value = `${file.name} was not loaded: ${problem}`;
  }
  element("file").value = "";
  refresh();
}

for (const [column, heading] of headings.entries()) {
  if (heading.tagName === "TH") heading.onclick = () => reorder({column, sign: column === order.column ? -order.sign : 1});
}
element("filter").oninput = event => reorder({filter: event.target.value});
element("only").onchange = event => reorder({only: event.target.value});
for (const [id, by] of [["earlier", -PAGE], ["later", PAGE]]) {
  element(id).onclick = () => {
    first += by;
    show();
    element("scans").scrollTop = 0;
  };
}
element("save").onclick = save;
element("load").onclick = () => element("file").click();
element("file").onchange = event => load(event.target.files[0]);
addEventListener("storage", event => event.key?.startsWith(`${study.prefix}scan `) && refresh());
addEventListener("pageshow", event => event.persisted && refresh());
readVerdicts();
passOn();

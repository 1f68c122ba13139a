// Takes a verdict on this scan, leads on to the next, and shows what the cohort says of this scan.
const review = document.getElementById("review"), {name: scanName, result, root} = review.dataset;
const study = new Study(root, window.cohort), note = document.getElementById("note");
const stateAtFirst = stateOf(study.review(scanName).row, result), wasSaved = study.review(scanName).isSaved;

function showReview() {
  const {row, isSaved} = study.review(scanName), state = stateOf(row, result);
  const verdict = document.getElementById("verdict");
  verdict.className = state;
  verdict.value = {accept: "Accepted.", reject: "Rejected.", "": "No verdict yet."}[state]
    ?? `Out of date: the result has changed since it was ${row.verdict}ed.`;
  const known = study.names().filter(name => !study.review(name).isSaved).length;
  const unsaved = Math.max(known, Number(study.asked.get("unsaved")) + wasSaved - isSaved);
  document.getElementById("unsaved").textContent = !study.canKeep ? "This browser keeps no verdicts."
    : unsaved ? `${counted(unsaved, "verdict is", "verdicts are")} not yet saved; save them in the index.` : "";
  updateLinks();
}

function updateLinks() {
  for (const [id, where] of [["index", "at"], ["previous", "before"], ["next", "after"]]) {
    document.getElementById(id).href = `${root}index.html${study.carry(scanName, {[where]: scanName, was: stateAtFirst})}`;
  }
}

function judge(verdict) {
  study.change(scanName, {verdict, result});
  showReview();
  if (verdict) document.getElementById("next").click();
}

// Returns the key that was pressed, unless it is held down, typed into a field or part of a shortcut.
function commandKey(event) {
  const isOther = event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.target === note;
  return isOther ? "" : event.key.toLowerCase();
}

for (const verdict of ["accept", "reject"]) document.getElementById(verdict).onclick = () => judge(verdict);
document.getElementById("clear").onclick = () => judge("");
note.value = study.review(scanName).row.note;
note.oninput = () => {
  study.change(scanName, {note: note.value.trim()});
  showReview();
};
note.addEventListener("keydown", event => ["Enter", "Escape"].includes(event.key) && !event.isComposing && note.blur());
addEventListener("keydown", event => {
  const key = commandKey(event), id = {a: "accept", r: "reject", u: "clear", i: "index", p: "previous", n: "next"}[key];
  if (id) document.getElementById(id).click();
  if (key === "t") {
    event.preventDefault();
    note.focus();
  }
});
addEventListener("pageshow", showReview);
addEventListener("storage", showReview);
showReview();
for (const remark of new Map(window.cohort?.remarks).get(scanName) ?? []) {
  document.getElementById("standing").append(Object.assign(document.createElement("p"), {className: "warning", textContent: remark}));
}

// Writes review.tsv, and reads it back as a spreadsheet may have saved it.
const FORMULA = /^'*[=+\-@\t\r]/;

function formatReview(rows) {
  const columns = [...new Set(["name", "verdict", "note", "result", ...rows.flatMap(Object.keys)])];
  const cell = (text = "") => {
    text = FORMULA.test(text) ? `'${text}` : text;  // A spreadsheet would run such a text.
    return /["\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  const lines = [columns, ...rows.map(row => columns.map(column => row[column]))];
  return lines.map(line => line.map(cell).join("\t") + "\n").join("");
}

function decodeText(bytes) {
  const encoding = {0xff: "utf-16le", 0xfe: "utf-16be"}[new Uint8Array(bytes)[0]] ?? "utf-8";
  try {
    return new TextDecoder(encoding, {fatal: true}).decode(bytes);
  } catch {
    return new TextDecoder("windows-1252").decode(bytes);
  }
}

function splitTable(text, delimiter) {
  const cell = new RegExp(` *(?:"((?:[^"]|"")*)" *|([^${delimiter}\\r\\n]*))(${delimiter}|\\r\\n?|\\n|$)`, "gy");
  const lines = [[]];
  for (const [, quoted, plain, end] of text.matchAll(cell)) {
    const own = (quoted?.replaceAll('""', '"') ?? plain).trim();
    lines.at(-1).push(own[0] === "'" && FORMULA.test(own.slice(1)) ? own.slice(1) : own);
    if (end !== delimiter) lines.push([]);
  }
  return lines;
}

// Returns the rows that have a verdict or a note, or throws a sentence that says what is wrong.
function parseReview(bytes) {
  const text = decodeText(bytes), lower = line => line.map(cell => cell.toLowerCase());
  for (const delimiter of "\t,;") {
    const lines = splitTable(text, delimiter);
    const first = lines.findIndex(line => ["name", "verdict"].every(column => lower(line).includes(column)));
    if (first < 0) continue;
    return lines.slice(first + 1).map(line => {
      const row = Object.fromEntries(lower(lines[first]).map((column, n) => [column, line[n] ?? ""]).filter(([c]) => c));
      for (const column of ["verdict", "note", "result"]) row[column] = (row[column] ?? "").replace(/^(na|#?n\/a)$/i, "");
      const verdict = /^(?:(accept|reject)(?:ed)?)?$/.exec(row.verdict.toLowerCase());
      if (!verdict) throw `the verdict on ${row.name} is '${row.verdict}'; write accept or reject.`;
      return {...row, verdict: verdict[1] ?? ""};
    }).filter(row => row.verdict || row.note);
  }
  throw "it has no columns 'name' and 'verdict'.";
}

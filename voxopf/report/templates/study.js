// What the browser keeps for one study: its verdicts, the index's order and the viewer's settings.
// Firefox gives each file on disk a storage of its own, so the pages also pass these on in their links.
class Study {
  // `root` leads from this page to the index's folder. `cohort` comes from the last run of voxopf.
  constructor(root, cohort = {}) {
    this.prefix = `voxopf ${new URL(root || ".", location).href} ${cohort.study ?? ""} `;
    this.inFolder = new Map((cohort.review ?? []).map(row => [row.name, row]));
    this.memory = new Map();
    this.asked = new URLSearchParams(location.hash.slice(1));
    try {
      for (const [key, value] of JSON.parse(this.asked.get("kept") ?? "[]")) {
        if (value?.time > (this.get(key)?.time ?? 0)) this.put(key, value);
      }
    } catch {}  // The link was cut short.
  }

  get(key) {
    try {
      return this.memory.get(key) ?? JSON.parse(localStorage.getItem(this.prefix + key));
    } catch {
      return null;
    }
  }

  put(key, value) {
    try {
      localStorage.setItem(this.prefix + key, JSON.stringify(value));
      this.memory.delete(key);
    } catch {  // The browser keeps nothing, or is full.
      this.memory.set(key, value);
    }
  }

  set(key, value) {
    this.put(key, {...value, time: Math.max(Date.now(), (this.get(key)?.time ?? 0) + 1)});
  }

  get canKeep() {
    this.put("probe", {});
    return !this.memory.size;
  }

  // Returns the end of a link that carries the viewer's settings and one scan's verdict.
  carry(name, more) {
    const kept = ["viewer", `scan ${name}`].map(key => [key, this.get(key)]).filter(([, value]) => value);
    return "#" + new URLSearchParams({...more, kept: JSON.stringify(kept)});
  }

  // Returns the names of all scans with a verdict or a note, also those that have no result here.
  names() {
    const start = `${this.prefix}scan `;
    let keys = [...this.memory.keys()].map(key => this.prefix + key);
    try {
      keys = keys.concat(Object.keys(localStorage));
    } catch {}
    const own = keys.filter(key => key.startsWith(start)).map(key => key.slice(start.length));
    return [...new Set([...this.inFolder.keys(), ...own])];
  }

  // Returns a scan's row of review.tsv. A verdict that was saved gives way once the folder's file
  // changes, since that is then the later word. One that is not yet saved never does.
  review(name) {
    const own = this.get(`scan ${name}`), filed = this.inFolder.get(name);
    const text = row => JSON.stringify([row?.verdict ?? "", row?.note ?? "", row?.verdict ? row.result : ""]);
    if (own && own.filed !== text(filed) && text(own.row) === text(filed)) {
      this.put(`scan ${name}`, {...own, isSaved: true, filed: text(filed)});  // It has reached the folder.
    }
    if (!own || text(own.row) === text(filed) || (own.isSaved && own.filed !== text(filed))) {
      return {row: filed ?? {name, verdict: "", note: "", result: ""}, isSaved: true, isInFolder: true, filed: text(filed)};
    }
    return {row: own.row, isSaved: own.isSaved, isInFolder: false, filed: text(filed)};
  }

  change(name, cells, isSaved = false) {
    const {row, filed} = this.review(name);
    this.set(`scan ${name}`, {row: {...row, ...cells, name}, isSaved, filed});
  }
}

// Returns a row's verdict as the tables give it. `result` is the fingerprint of today's result,
// which has further parts than the row's if products have been added since.
function stateOf(row, result) {
  return row.verdict && !row.result.split("-").every(part => result.split("-").includes(part)) ? "out_of_date" : row.verdict;
}

function counted(number, one, many) {
  return `${number} ${number === 1 ? one : many}`;
}

// Draws the stacks of stacks.py. The form holds the state, so picture and controls always agree.
const {layers, combinations, stacks} = JSON.parse(document.getElementById("slices").textContent);
const form = document.getElementById("controls"), controls = form.elements;
const names = Object.values(layers).map(colours => colours.map(([name]) => name));
const colours = Object.values(layers).map(colours => colours.map(([, colour]) => colour));
const NOTCH = 100;  // A wheel's notch scrolls by about this many pixels.
let chosen = null;  // This is the point, in mm, that was last clicked.

const dot = (a, b) => a.reduce((sum, value, n) => sum + value * b[n], 0);
const minus = (a, b) => a.map((value, n) => value - b[n]);
const cross = (a, b) => [0, 1, 2].map(n => a[(n + 1) % 3] * b[(n + 2) % 3] - a[(n + 2) % 3] * b[(n + 1) % 3]);

async function inflated(base64) {
  const bytes = Uint8Array.from(atob(base64), letter => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

class Plane {
  // The place, as shares of the slice's width and height, that stays in the middle when zoomed.
  centre = [0.5, 0.5];
  scrolled = 0;

  constructor(stack, element) {
    Object.assign(this, stack);
    this.frame = element.querySelector(".frame");
    this.slider = element.querySelector("input");
    const aspect = this.width * Math.hypot(...this.across) / (this.height * Math.hypot(...this.down));
    element.style.flex = `${Math.min(Math.max(aspect, 0.8), 1.2)} 1 0`;
    this.frame.style.aspectRatio = aspect;
    this.listen();
  }

  async load() {
    this.image = new Image();
    await new Promise(loaded => Object.assign(this.image, {onload: loaded, src: `data:image/jpeg;base64,${this.scan}`}));
    this.bytes = await inflated(this.labels);
  }

  numbersAt(column, row) {
    const at = (this.slider.valueAsNumber * this.height + row) * this.width + column;
    return combinations[this.bytes[at] + 256 * this.bytes[at + this.bytes.length / 2]];
  }

  worldAt(column, row) {
    return this.corners[this.slider.value].map((mm, n) => mm + column * this.across[n] + row * this.down[n]);
  }

  // Returns the column and the row at which a point in mm lies over the slice.
  pixelOf(point) {
    const offset = minus(point, this.corners[this.slider.value]);
    return [this.across, this.down].map(step => dot(offset, step) / dot(step, step));
  }

  // Shows the slice that is nearest to a point in mm, with the point in view.
  goTo(point) {
    const normal = cross(this.across, this.down);
    const gaps = this.corners.map(corner => Math.abs(dot(minus(point, corner), normal)));
    this.slider.value = gaps.indexOf(Math.min(...gaps));
    const [column, row] = this.pixelOf(point);
    this.centre = [(column + 0.5) / this.width, (row + 0.5) / this.height];
  }

  // Returns the column and the row at a place that is given as shares of the frame.
  pixelAt([x, y]) {
    const [left, top, width, height] = this.shown;
    return [Math.min(Math.floor(left + x * width), this.width - 1), Math.min(Math.floor(top + y * height), this.height - 1)];
  }

  choose(place) {
    chosen = this.worldAt(...this.pixelAt(place));
    for (const plane of planes) if (plane !== this) plane.goTo(chosen);
    draw();
    this.name(place);
  }

  // The part of the slice that is in view: its first column and row, its width and its height.
  get shown() {
    const share = 1 / controls.zoom.value;
    this.centre = this.centre.map(at => Math.min(Math.max(at, share / 2), 1 - share / 2));
    const [x, y] = this.centre.map(at => at - share / 2);
    return [x * this.width, y * this.height, share * this.width, share * this.height];
  }

  draw() {
    if (!this.bytes) return;
    const [left, top, width, height] = this.shown, size = this.frame.getBoundingClientRect();
    const [scan, overlay] = [...this.frame.querySelectorAll("canvas")].map(canvas => {
      canvas.width = size.width * devicePixelRatio;
      canvas.height = size.height * devicePixelRatio;
      return canvas.getContext("2d");
    });
    const [x, y] = [scan.canvas.width / width, scan.canvas.height / height];
    const first = this.slider.valueAsNumber * this.height;
    scan.drawImage(this.image, left, first + top, width, height, 0, 0, x * width, y * height);
    scan.canvas.style.filter = `brightness(${controls.brightness.value}) contrast(${controls.contrast.value})`;
    const middle = this.worldAt((this.width - 1) / 2, (this.height - 1) / 2)[this.axis];
    this.frame.querySelector("output").value = `${"xyz"[this.axis]} = ${middle.toFixed(1)} mm`;
    if (chosen) {
      const [column, row] = this.pixelOf(chosen), mark = this.frame.querySelector(".mark");
      Object.assign(mark.style, {display: "block", left: `${100 * (column + 0.5 - left) / width}%`, top: `${100 * (row + 0.5 - top) / height}%`});
    }
    if (controls.look.value !== "none") {
      this.paint(overlay, column => Math.round((column - left) * x), row => Math.round((row - top) * y));
    }
  }

  // `x` and `y` take the edges of columns and rows to the canvas. An outline lies inside its label.
  paint(overlay, x, y) {
    const layer = controls.overlay.value || 0, isFilled = controls.look.value === "fill";
    const line = Math.round(devicePixelRatio), [left, top, width, height] = this.shown;
    const numberAt = (column, row) =>
      column >= 0 && column < this.width && row >= 0 && row < this.height ? this.numbersAt(column, row)[layer] : 0;
    overlay.canvas.style.filter = isFilled ? "opacity(0.5)" : "drop-shadow(0 0 0.6px black)";
    for (let row = Math.floor(top); row < top + height; row++) {
      for (let column = Math.floor(left); column < left + width; column++) {
        const number = numberAt(column, row);
        if (!number) continue;
        const [x0, y0, w, h] = [x(column), y(row), x(column + 1) - x(column), y(row + 1) - y(row)];
        overlay.fillStyle = colours[layer][number - 1];
        if (isFilled) overlay.fillRect(x0, y0, w, h);
        // Of two neighbours, the one with the higher number draws their border.
        if (!isFilled && numberAt(column - 1, row) < number) overlay.fillRect(x0, y0, line, h);
        if (!isFilled && numberAt(column + 1, row) < number) overlay.fillRect(x0 + w - line, y0, line, h);
        if (!isFilled && numberAt(column, row - 1) < number) overlay.fillRect(x0, y0, w, line);
        if (!isFilled && numberAt(column, row + 1) < number) overlay.fillRect(x0, y0 + h - line, w, line);
      }
    }
  }

  step(by) {
    this.slider.valueAsNumber += by;
    this.draw();
    this.name();
  }

  // Says what lies under the pointer, in every layer.
  name(at = this.pointer) {
    let text = "";
    if (at && this.bytes) {
      const [column, row] = this.pixelAt(at);
      const found = this.numbersAt(column, row).map((number, layer) => names[layer][number - 1]);
      const place = this.worldAt(column, row).map(mm => mm.toFixed(0)).join(", ");
      text = `${place} mm: ${[...new Set(found.filter(Boolean))].join(" · ") || "no label"}`;
    }
    document.getElementById("pointer").textContent = text;
  }

  listen() {
    const frame = this.frame;
    frame.onpointermove = event => {
      const size = frame.getBoundingClientRect(), last = this.pointer;
      this.pointer = [(event.clientX - size.left) / size.width, (event.clientY - size.top) / size.height]
        .map(share => Math.max(share, 0));
      if (event.buttons && last) {
        this.centre = this.centre.map((at, n) => at - (this.pointer[n] - last[n]) / controls.zoom.value);
        this.draw();
      }
      this.name();
    };
    // The wheel belongs to the page, until a plane is clicked and for as long as the pointer stays.
    frame.onpointerdown = event => {
      this.hasWheel = true;
      this.pressedAt = [event.clientX, event.clientY];
    };
    frame.onclick = event => {
      const size = frame.getBoundingClientRect(), [x, y] = [event.clientX, event.clientY];
      const wasDragged = this.pressedAt && Math.hypot(x - this.pressedAt[0], y - this.pressedAt[1]) > 4;
      if (!wasDragged) this.choose([(x - size.left) / size.width, (y - size.top) / size.height].map(share => Math.max(share, 0)));
    };
    frame.onpointerleave = () => {
      this.hasWheel = this.pointer = null;
      this.name();
    };
    frame.addEventListener("wheel", event => {
      if (!this.hasWheel || event.ctrlKey) return;
      event.preventDefault();
      // A trackpad or a free wheel sends many small steps, which have to add up to a notch.
      const isNotch = event.deltaMode !== WheelEvent.DOM_DELTA_PIXEL || (Math.abs(event.deltaY) >= NOTCH / 2 && event.wheelDeltaY % 120 === 0);
      this.scrolled = (this.scrolled * event.deltaY < 0 ? 0 : this.scrolled) + event.deltaY * (isNotch ? NOTCH : 1);
      if (Math.abs(this.scrolled) < NOTCH) return;
      this.step(-Math.sign(this.scrolled));
      this.scrolled = 0;
    }, {passive: false});
    frame.onkeydown = event => {
      const [x, y] = {ArrowUp: [0, -1], ArrowRight: [1, 0], ArrowDown: [0, 1], ArrowLeft: [-1, 0]}[event.key] ?? [0, 0];
      if (event.key === "Enter") this.choose([0.5, 0.5]);
      if (x === y || event.altKey) return;
      event.preventDefault();
      if (!event.shiftKey) return this.step(x - y);
      this.centre = this.centre.map((at, n) => at + [x, y][n] / 10 / controls.zoom.value);
      this.draw();
    };
  }
}

const planes = [...form.querySelectorAll(".plane")].map((element, n) => new Plane(stacks[n], element));

function drawKey() {
  const layer = controls.overlay.value || 0, used = new Set(combinations.map(numbers => numbers[layer]));
  const entries = new Map();
  for (const [n, name] of names[layer].entries()) {
    if (used.has(n + 1)) entries.set(name.replace(/^(Left-|Right-|ctx-.h-)/, ""), colours[layer][n]);
  }
  document.getElementById("key").replaceChildren(...[...entries].map(([name, colour]) => {
    const entry = document.createElement("span"), swatch = document.createElement("span");
    swatch.className = "swatch";
    swatch.style.background = colour;
    entry.append(swatch, name);
    return entry;
  }));
}

function draw() {
  for (const plane of planes) plane.draw();
  drawKey();
}

let lastLook = "fill";
addEventListener("keydown", event => {
  if (commandKey(event) !== "o") return;
  const look = controls.look.value;
  [controls.look.value, lastLook] = look === "none" ? [lastLook, lastLook] : ["none", look];
  changed();
});

// The settings are kept for the study's other scans. An overlay is known by its title, as not all have it.
const KEPT = ["look", "zoom", "brightness", "contrast"], titles = Object.keys(layers), before = study.get("viewer");

function changed() {
  const isAbsent = before && !titles.includes(before.overlay) && !Number(controls.overlay.value);
  const overlay = isAbsent ? before.overlay : titles[controls.overlay.value || 0];
  study.set("viewer", {overlay, ...Object.fromEntries(KEPT.map(name => [name, controls[name].value]))});
  updateLinks();
  draw();
}

if (before) {
  for (const name of KEPT) controls[name].value = before[name];
  if (titles.length > 1) controls.overlay.value = Math.max(titles.indexOf(before.overlay), 0);
}
form.oninput = changed;
form.onreset = () => setTimeout(changed);
addEventListener("resize", draw);
addEventListener("pageshow", draw);
Promise.all(planes.map(plane => plane.load())).then(() => {
  draw();
  form.dataset.ready = "yes";
});

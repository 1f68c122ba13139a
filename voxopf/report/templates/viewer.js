// Draws the stacks of stacks.py. The form holds the state, so picture and controls always agree.
const {layers, combinations, stacks} = JSON.parse(document.getElementById("slices").textContent);
const form = document.getElementById("controls"), controls = form.elements;
const names = Object.values(layers).map(colours => colours.map(([name]) => name));
const colours = Object.values(layers).map(colours => colours.map(([, colour]) => colour));

async function inflated(base64) {
  const bytes = Uint8Array.from(atob(base64), letter => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

class Plane {
  // The place, as shares of the slice's width and height, that stays in the middle when zoomed.
  centre = [0.5, 0.5];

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
  name() {
    let text = "";
    if (this.pointer && this.bytes) {
      const [left, top, width, height] = this.shown;
      const column = Math.min(Math.floor(left + this.pointer[0] * width), this.width - 1);
      const row = Math.min(Math.floor(top + this.pointer[1] * height), this.height - 1);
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
    frame.onpointerdown = () => this.hasWheel = true;
    frame.onpointerleave = () => {
      this.hasWheel = this.pointer = null;
      this.name();
    };
    frame.addEventListener("wheel", event => {
      if (!this.hasWheel || event.ctrlKey) return;
      event.preventDefault();
      this.step(-Math.sign(event.deltaY));
    }, {passive: false});
    frame.onkeydown = event => {
      const by = {ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1}[event.key];
      if (!by || event.altKey) return;
      event.preventDefault();
      this.step(by);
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
  if (event.key !== "o" || event.ctrlKey || event.metaKey) return;
  const look = controls.look.value;
  [controls.look.value, lastLook] = look === "none" ? [lastLook, lastLook] : ["none", look];
  draw();
});
form.oninput = draw;
form.onreset = () => setTimeout(draw);
addEventListener("resize", draw);
addEventListener("pageshow", draw);
Promise.all(planes.map(plane => plane.load())).then(() => {
  draw();
  form.dataset.ready = "yes";
});

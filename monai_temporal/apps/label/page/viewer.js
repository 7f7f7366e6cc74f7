// One film on a canvas, with zoom, pan, window and level. It is windowed from its own 16-bit values.

const LEVELS = 65536;
const MOST_ZOOM = 40;
const GRID = 100;
const TAILS = [0.01, 0.995];
const ACCENT = "#6cb2ff";
const FAINT = "#97a3b2";

export class Viewer {
  film = null;
  heat = null;
  /** Outlines to draw, each with a `box` as shares of the film, a `text`, and whether it is `asked` for. */
  marks = [];
  inverted = false;
  /** Whether a plain drag sets the window. Otherwise it pans. */
  windowing = false;

  #greys = document.createElement("canvas");
  #isWindowed = false;
  #frame = 0;
  #framed = null; // the box that is kept in view until the reader zooms or pans
  #view = { scale: 1, x: 0, y: 0 }; // CSS pixels for each of the film's, and the point of the film in the middle
  #window = { level: 0.5, width: 1 }; // in widths of the film's own window

  constructor(figure) {
    this.canvas = figure.querySelector("canvas");
    this.readout = figure.querySelector("output");
    new ResizeObserver(() => this.#resize()).observe(this.canvas);
    this.canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    this.canvas.addEventListener("pointerdown", (event) => this.#drag(event));
    this.canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    this.canvas.addEventListener("dblclick", () => this.frame());
  }

  /** Show another film, or none, whole and with its own window. */
  show(film) {
    this.film = film;
    this.heat = null;
    this.marks = [];
    this.windowOn(null);
    this.frame();
  }

  /** Spread the greys over the values in the middle of a box, given as shares of the film. Null is its own window. */
  windowOn(box) {
    this.#window = { level: 0.5, width: 1 };
    if (box && this.film) {
      const { black, white } = this.film;
      const values = this.#sample(box).sort();
      const [low, high] = TAILS.map((share) => (values[Math.floor(share * values.length)] - black) / (white - black));
      if (high > low) this.#window = { level: (low + high) / 2, width: 1.4 * (high - low) };
    }
    this.#isWindowed = false;
    this.redraw();
  }

  invert(inverted) {
    this.inverted = inverted;
    this.#isWindowed = false;
    this.redraw();
  }

  /** Fill the canvas with a box, given as shares of the film. */
  frame(box = [0, 0, 1, 1]) {
    this.#framed = box;
    this.redraw();
  }

  /** Zoom about a point, given in CSS pixels from the canvas's middle. */
  zoom(factor, across = 0, down = 0) {
    if (!this.film) return;
    this.#settle();
    this.#framed = null;
    const view = this.#view;
    const least = Math.min(this.#fitted([0, 0, 1, 1]).scale / 2, 1 / devicePixelRatio);
    const scale = Math.min(Math.max(view.scale * factor, least), MOST_ZOOM);
    view.x += across / view.scale - across / scale;
    view.y += down / view.scale - down / scale;
    view.scale = scale;
    this.redraw();
  }

  actualSize() {
    this.#settle();
    this.zoom(1 / (this.#view.scale * devicePixelRatio));
  }

  redraw() {
    this.#frame ||= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const context = this.canvas.getContext("2d");
    context.reset();
    this.readout.value = "";
    if (!this.film || !this.canvas.clientWidth) return;
    if (!this.#isWindowed) this.#applyWindow();
    this.#settle();
    const { scale, x, y } = this.#view;
    const place = {
      left: this.canvas.clientWidth / 2 - x * scale,
      top: this.canvas.clientHeight / 2 - y * scale,
      width: this.film.width * scale,
      height: this.film.height * scale,
    };
    context.scale(devicePixelRatio, devicePixelRatio);
    context.imageSmoothingQuality = "high";
    for (const layer of [this.#greys, this.heat]) {
      if (layer) context.drawImage(layer, place.left, place.top, place.width, place.height);
    }
    for (const mark of this.marks) this.#outline(context, mark, place);
    const { level, width } = this.#window;
    const figures = [scale * devicePixelRatio, width, level].map((share) => Math.round(100 * share));
    this.readout.value = `Zoom ${figures[0]}% · W ${figures[1]} L ${figures[2]}`;
  }

  /** The values on a grid over the middle of a box. */
  #sample([x0, y0, x1, y1]) {
    const { width, height, values } = this.film;
    const pixel = (from, to, step, length) => {
      const share = from + (to - from) * (0.15 + 0.7 * step / GRID);
      return Math.min(Math.max(Math.floor(share * length), 0), length - 1);
    };
    return Uint16Array.from({ length: GRID * GRID }, (_, place) => (
      values[pixel(y0, y1, Math.floor(place / GRID), height) * width + pixel(x0, x1, place % GRID, width)]
    ));
  }

  #settle() {
    if (this.#framed && this.film) this.#view = this.#fitted(this.#framed);
  }

  #fitted([x0, y0, x1, y1]) {
    const { width, height } = this.film;
    const across = this.canvas.clientWidth / ((x1 - x0) * width);
    const down = this.canvas.clientHeight / ((y1 - y0) * height);
    return { scale: Math.min(across, down), x: width * (x0 + x1) / 2, y: height * (y0 + y1) / 2 };
  }

  #applyWindow() {
    const { width, height, values, black, white } = this.film;
    const span = (white - black) * this.#window.width;
    const lowest = black + (white - black) * this.#window.level - span / 2;
    const channels = new Uint8ClampedArray(4 * LEVELS).fill(255);
    for (let value = 0; value < LEVELS; value++) {
      const share = (value - lowest) / span;
      const grey = 255 * (this.inverted ? 1 - share : share);
      for (let channel = 0; channel < 3; channel++) channels[4 * value + channel] = grey;
    }
    const colours = new Uint32Array(channels.buffer);
    const picture = new ImageData(width, height);
    const pixels = new Uint32Array(picture.data.buffer);
    for (let place = 0; place < values.length; place++) pixels[place] = colours[values[place]];
    Object.assign(this.#greys, { width, height });
    this.#greys.getContext("2d").putImageData(picture, 0, 0);
    this.#isWindowed = true;
  }

  /** Only the corners are drawn, so that no line crosses the joint. */
  #outline(context, { box, text, asked }, place) {
    const [x0, y0, x1, y1] = box.map((share) => Math.min(Math.max(share, 0), 1));
    const left = place.left + x0 * place.width + 2;
    const right = place.left + x1 * place.width - 2;
    const top = place.top + y0 * place.height + 2;
    const bottom = place.top + y1 * place.height - 2;
    const arm = Math.min(right - left, bottom - top) / 7;
    context.strokeStyle = asked ? ACCENT : FAINT;
    context.lineWidth = asked ? 4 : 1;
    context.beginPath();
    for (const [x, across] of [[left, arm], [right, -arm]]) {
      for (const [y, down] of [[top, arm], [bottom, -arm]]) {
        context.moveTo(x + across, y);
        context.lineTo(x, y);
        context.lineTo(x, y + down);
      }
    }
    context.stroke();
    context.font = `${asked ? "bold " : ""}15px system-ui, sans-serif`;
    context.textAlign = "center";
    const middle = (left + right) / 2;
    const baseline = Math.min(bottom + 20, this.canvas.clientHeight - 34);
    const textWidth = context.measureText(text).width + 16;
    context.fillStyle = asked ? ACCENT : "#000b";
    context.fillRect(middle - textWidth / 2, baseline - 16, textWidth, 22);
    context.fillStyle = asked ? "#000" : FAINT;
    context.fillText(text, middle, baseline);
  }

  #resize() {
    this.canvas.width = Math.round(this.canvas.clientWidth * devicePixelRatio);
    this.canvas.height = Math.round(this.canvas.clientHeight * devicePixelRatio);
    this.draw();
  }

  #wheel(event) {
    event.preventDefault();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : 30 * event.deltaY;
    const across = event.offsetX - this.canvas.clientWidth / 2;
    const down = event.offsetY - this.canvas.clientHeight / 2;
    this.zoom(Math.exp(-pixels / 500), across, down);
  }

  #drag(start) {
    if (!this.film) return;
    const setsWindow = start.button === 2 || start.shiftKey || (this.windowing && start.button === 0);
    let last = start;
    this.canvas.setPointerCapture(start.pointerId);
    this.canvas.onpointermove = (event) => {
      const across = event.clientX - last.clientX;
      const down = event.clientY - last.clientY;
      last = event;
      if (setsWindow) this.#shiftWindow(across, down);
      else this.#pan(across, down);
      this.redraw();
    };
    this.canvas.onlostpointercapture = () => {
      this.canvas.onpointermove = null;
    };
  }

  /** To the right is wider, and down is darker. */
  #shiftWindow(across, down) {
    const width = Math.min(Math.max(this.#window.width * Math.exp(across / 300), 0.002), 16);
    this.#window = { width, level: this.#window.level + width * down / 600 };
    this.#isWindowed = false;
  }

  #pan(across, down) {
    this.#settle();
    this.#framed = null;
    this.#view.x -= across / this.#view.scale;
    this.#view.y -= down / this.#view.scale;
  }
}

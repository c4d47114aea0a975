// One scan's panel.

/** @typedef {{scan: string, name: string, slices: string[], window: number[], step: number | null}} ViewedScan */

const RULER_MM = 10;
const WHITE = 255;
let panelCount = 0;

/**
 * @param {string} name
 * @param {Record<string, string | number>} attributes
 */
function svgElement(name, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  return element;
}

/**
 * @param {string} name
 * @param {string} className
 * @param {...(string | Node)} content
 */
function htmlElement(name, className, ...content) {
  const element = document.createElement(name);
  element.className = className;
  element.append(...content);
  return element;
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLInputElement} */ (document.getElementById(id));
}

class Panel {
  /**
   * @param {ViewedScan} scan
   * @param {number} width Of the view, in millimetres.
   * @param {number} height
   */
  constructor(scan, width, height) {
    const id = `window-${panelCount++}`;
    const filter = svgElement("filter", {id, "color-interpolation-filters": "sRGB", x: 0, y: 0, width: 1, height: 1});
    this.ramps = ["R", "G", "B"].map(channel => svgElement(`feFunc${channel}`, {type: "linear"}));
    filter.appendChild(svgElement("feComponentTransfer", {})).append(...this.ramps);
    this.scan = scan;
    this.slice = -1;
    this.window = scan.window;
    this.image = svgElement("image", {width, height, preserveAspectRatio: "none", filter: `url(#${id})`});
    this.outlines = svgElement("g", {class: "outlines"});
    this.drawing = svgElement("g", {});
    this.pointer = svgElement("path", {class: "pointer"});
    this.svg = /** @type {SVGSVGElement} */ (svgElement("svg", {role: "img", "aria-label": scan.name}));
    this.svg.append(filter, this.image, this.outlines, this.drawing, this.pointer);
    this.reading = htmlElement("span", "reading");
    this.ruler = htmlElement("span", "ruler", `${RULER_MM} mm`);
    const labels = Object.entries({name: scan.name, front: "A", right: "R", left: "L"});
    const texts = labels.map(([place, text]) => htmlElement("span", place, text));
    this.element = htmlElement("div", `panel ${scan.scan}`, this.svg, ...texts, this.reading, this.ruler);
    this.setWindow(scan.window);
  }

  /** @param {number} slice */
  show(slice) {
    if (slice === this.slice) return;
    this.slice = slice;
    this.image.setAttribute("href", this.scan.slices[slice]);
    this.describe();
  }

  /** @param {number[]} window The grey levels to show as black and white. */
  setWindow([black, white]) {
    this.window = [black, white];
    for (const ramp of this.ramps) {
      ramp.setAttribute("slope", String(WHITE / (white - black)));
      ramp.setAttribute("intercept", String(-black / (white - black)));
    }
    this.describe();
  }

  /** Give the window of a scan that has a unit, and its value at a place. @param {Place} [place] */
  describe(place) {
    const step = this.scan.step;
    if (!step) return;
    const [black, white] = this.window.map(level => Math.round(level) * step);
    const level = place ? this.levelAt(place) : 0;
    const value = level ? ` · here ${level * step}${level === WHITE ? " or more" : ""}` : "";
    this.reading.textContent = `window ${black} to ${white}${value}`;
  }

  /** The stored grey level at a place, whatever the window. @param {Place} place */
  levelAt({x, y}) {
    const image = /** @type {SVGImageElement} */ (this.image);
    const pixel = /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(1, 1).getContext("2d"));
    pixel.imageSmoothingEnabled = false;
    pixel.drawImage(image, 0.5 - x, 0.5 - y, image.width.baseVal.value, image.height.baseVal.value);
    return pixel.getImageData(0, 0, 1, 1).data[0];
  }

  /** Show a square of the view. @param {number} x Its centre. @param {number} y @param {number} side */
  frame(x, y, side) {
    this.svg.setAttribute("viewBox", `${x - side / 2} ${y - side / 2} ${side} ${side}`);
    this.outlines.setAttribute("font-size", String(side / 28));
    this.ruler.style.width = `${100 * RULER_MM / side}%`;
  }
}

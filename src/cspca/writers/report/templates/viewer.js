// The viewer of the report and of the review page: the scans side by side, on one slice and at one zoom.

/**
 * @typedef {{number: number, score: number, suspicious: boolean, description: string, colour: string,
 *   key_slice: number, extent: Extent}} ViewedLesion
 * @typedef {{voxel_hash: string, centre_mm: number[], model: string, flags: string[], grid: Grid, slice_names: string[],
 *   gland_slice: number, gland: Extent | null, lesions: ViewedLesion[], scans: ViewedScan[]}} ViewerData
 * @typedef {{extent: Extent, colour: string, label: string, faint?: boolean, bold?: boolean}} Shape
 */

const MOST_ZOOM = 8;

class Viewer {
  /**
   * @param {HTMLElement} root Its content is replaced by the panels.
   * @param {ViewerData} data
   */
  constructor(root, data) {
    this.root = root;
    this.data = data;
    this.width = data.grid.size[0] * data.grid.spacing[0];
    this.height = data.grid.size[1] * data.grid.spacing[1];
    this.toPatient = viewToPatient(data.grid);
    this.toView = this.toPatient.inverse();
    this.panels = data.scans.map(scan => new Panel(scan, this.width, this.height));
    this.slice = data.gland_slice;
    this.centre = {x: this.width / 2, y: this.height / 2};
    this.side = this.width;
    /** @type {Shape[]} What is outlined besides the gland. */
    this.shapes = [];
    /** @type {WeakMap<Extent, (Outline | null)[]>} By slice, as far as they have been traced. */
    this.outlines = new WeakMap();
    /** @type {(() => void)[]} Called whenever a slice has been drawn. */
    this.listeners = [];
    root.replaceChildren(...this.panels.map(panel => panel.element));
    this.frame();
  }

  /** @param {number[]} point In patient space. @returns {Place} */
  placeOf([x, y, z]) {
    return this.toView.transformPoint({x, y, z});
  }

  /** A place in patient space, to a thousandth of a millimetre. @param {Place} place */
  pointOf(place) {
    const {x, y, z} = this.toPatient.transformPoint(place);
    return [x, y, z].map(coordinate => Number(coordinate.toFixed(3)));
  }

  /** @param {MouseEvent} event @param {Panel} panel @returns {Place} */
  placeUnder(event, panel) {
    const {x, y} = new DOMPoint(event.clientX, event.clientY).matrixTransform(panel.svg.getScreenCTM()?.inverse());
    return {x, y, z: this.slice};
  }

  /** @param {number} slice */
  show(slice = this.slice) {
    this.slice = Math.max(0, Math.min(slice, this.data.slice_names.length - 1));
    const gland = this.data.gland && this.outline(this.data.gland);
    const drawn = gland ? [svgElement("path", {d: gland.path, style: "stroke: var(--gland); opacity: .7"})] : [];
    drawn.push(...this.shapes.flatMap(shape => this.drawn(shape)));
    for (const panel of this.panels) {
      panel.show(this.slice);
      panel.outlines.replaceChildren(...drawn.map(element => element.cloneNode(true)));
    }
    this.panels[0].reading.textContent = this.data.slice_names[this.slice];
    for (const listener of this.listeners) listener();
  }

  /** @param {Extent} extent */
  outline(extent) {
    const traced = this.outlines.get(extent) ?? [];
    this.outlines.set(extent, traced);
    return traced[this.slice] ??= outlineOf(extent, this.placeOf(extent.grid.origin), this.slice);
  }

  /** A shape's outline, with its label on the side that faces away from the middle. @param {Shape} shape */
  drawn({extent, colour, label, faint, bold}) {
    const outline = this.outline(extent);
    if (!outline) return [];
    const y = outline.top + outline.bottom > this.height ? outline.bottom + 3 : outline.top - 3;
    const text = svgElement("text", {x: (outline.left + outline.right) / 2, y, fill: colour});
    text.textContent = label;
    const width = bold ? 2.5 : faint ? 1 : 1.75;
    return [svgElement("path", {class: "lesion", d: outline.path, stroke: colour, "stroke-width": width}), text];
  }

  /** Zoom, while one place stays where it is. @param {number} factor @param {{x: number, y: number}} about */
  zoom(factor, about = this.centre) {
    const side = Math.max(this.width / MOST_ZOOM, Math.min(this.side / factor, this.width));
    const kept = 1 - side / this.side;
    this.side = side;
    this.pan((about.x - this.centre.x) * kept, (about.y - this.centre.y) * kept);
  }

  /** Move the view, but never beyond its edge. @param {number} right In millimetres. @param {number} down */
  pan(right, down) {
    const half = this.side / 2;
    this.centre = {
      x: Math.max(half, Math.min(this.centre.x + right, this.width - half)),
      y: Math.max(half, Math.min(this.centre.y + down, this.height - half)),
    };
    this.frame();
  }

  /** Go to a lesion, which a zoomed view must also move to. @param {ViewedLesion} lesion */
  goTo({key_slice, extent: {grid}}) {
    const corner = this.placeOf(grid.origin);
    const [right, down] = [0, 1].map(axis => grid.size[axis] * grid.spacing[axis] / 2);
    this.pan(corner.x + right - this.centre.x, corner.y + down - this.centre.y);
    this.show(key_slice);
  }

  reset() {
    this.zoom(1 / MOST_ZOOM);
    for (const panel of this.panels) panel.setWindow(panel.scan.window);
  }

  frame() {
    for (const panel of this.panels) panel.frame(this.centre.x, this.centre.y, this.side);
  }
}

// Geometry for the viewer. It draws in "view space": millimetres to the right and down from the corner of the view,
// and slices from its lowest.

/**
 * @typedef {{size: number[], spacing: number[], origin: number[], direction: number[]}} Grid
 * @typedef {{grid: Grid, bits: string}} Extent
 * @typedef {{x: number, y: number, z: number}} Place A point in view space.
 * @typedef {{path: string, left: number, top: number, right: number, bottom: number}} Outline
 */

/** The matrix from view space to patient space. @param {Grid} grid */
function viewToPatient({spacing, origin, direction: d}) {
  const axes = new DOMMatrix([d[0], d[3], d[6], 0, d[1], d[4], d[7], 0, d[2], d[5], d[8], 0, ...origin, 1]);
  return axes.translate(-spacing[0] / 2, -spacing[1] / 2, 0).scale(1, 1, spacing[2]);
}

const BLUR = [1, 4, 6, 4, 1];
const BLUR_REACH = 2;

/**
 * One slice of an extent as rows of numbers, blurred to round off the pixels' corners, with a margin of `BLUR_REACH`.
 * @param {Extent} extent
 * @param {number} z
 */
function blurredSlice({grid, bits}, z) {
  const [width, height] = grid.size;
  const bytes = atob(bits);
  const rows = Array.from({length: height + 2 * BLUR_REACH}, () => new Uint16Array(width + 2 * BLUR_REACH));
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const index = (z * height + y) * width + x;
      if (!(bytes.charCodeAt(index >> 3) & (128 >> (index & 7)))) continue;
      BLUR.forEach((tall, below) => BLUR.forEach((wide, right) => { rows[y + below][x + right] += tall * wide; }));
    }
  }
  return rows;
}

/**
 * The outline of an extent on slice `z` of the view, by marching squares, or null if it is not on that slice.
 * @param {Extent} extent
 * @param {Place} corner The centre of its first voxel.
 * @param {number} z
 * @returns {Outline | null}
 */
function outlineOf(extent, corner, z) {
  const own = z - Math.round(corner.z);
  if (own < 0 || own >= extent.grid.size[2]) return null;
  const [across, down] = extent.grid.spacing;
  const rows = blurredSlice(extent, own);
  const edge = Math.max(...rows.map(row => Math.max(...row))) / 2;
  /** @type {number[][]} The ends of short lines, in pairs. */
  const ends = [];
  for (let y = 0; y < rows.length - 1; y++) {
    for (let x = 0; x < rows[y].length - 1; x++) {
      const square = [[x, y], [x + 1, y], [x + 1, y + 1], [x, y + 1]];
      square.forEach(([fromX, fromY], side) => {
        const [toX, toY] = square[(side + 1) % 4];
        const from = rows[fromY][fromX];
        const to = rows[toY][toX];
        if ((from > edge) === (to > edge)) return;
        const share = (edge - from) / (to - from);
        const column = fromX + share * (toX - fromX) - BLUR_REACH;
        const row = fromY + share * (toY - fromY) - BLUR_REACH;
        ends.push([corner.x + column * across, corner.y + row * down]);
      });
    }
  }
  if (!ends.length) return null;
  const path = ends.map(([x, y], index) => `${index % 2 ? "L" : "M"}${x.toFixed(2)} ${y.toFixed(2)}`).join("");
  const xs = ends.map(([x]) => x);
  const ys = ends.map(([, y]) => y);
  return {path, left: Math.min(...xs), top: Math.min(...ys), right: Math.max(...xs), bottom: Math.max(...ys)};
}

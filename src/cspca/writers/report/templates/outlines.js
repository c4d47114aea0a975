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

/**
 * One slice of an extent, as a function that is 1 inside it.
 * @param {Extent} extent
 * @param {number} z
 * @returns {(x: number, y: number) => number}
 */
function sliceOf({grid, bits}, z) {
  const [width, height, depth] = grid.size;
  const bytes = atob(bits);
  return (x, y) => {
    if (x < 0 || y < 0 || z < 0 || x >= width || y >= height || z >= depth) return 0;
    const index = (z * height + y) * width + x;
    return (bytes.charCodeAt(index >> 3) >> (7 - (index & 7))) & 1;
  };
}

/**
 * The outline of an extent on slice `z` of the view, by marching squares, or null if it is not on that slice.
 * @param {Extent} extent
 * @param {Place} corner The centre of its first voxel.
 * @param {number} z
 * @returns {Outline | null}
 */
function outlineOf(extent, corner, z) {
  const [width, height] = extent.grid.size;
  const [across, down] = extent.grid.spacing;
  const inside = sliceOf(extent, z - Math.round(corner.z));
  /** Above a half exactly inside, and sloping with the neighbours, which rounds off the pixels' corners. */
  const level = (/** @type {number} */ x, /** @type {number} */ y) => {
    let neighbours = 0;
    for (const right of [-1, 0, 1]) for (const below of [-1, 0, 1]) neighbours += inside(x + right, y + below);
    return inside(x, y) ? Math.max(neighbours / 9, 0.56) : Math.min(neighbours / 9, 0.44);
  };
  /** @type {number[][]} The ends of short lines, in pairs. */
  const ends = [];
  for (let y = -1; y < height; y++) {
    for (let x = -1; x < width; x++) {
      const square = [[x, y], [x + 1, y], [x + 1, y + 1], [x, y + 1]];
      square.forEach(([fromX, fromY], side) => {
        const [toX, toY] = square[(side + 1) % 4];
        if (inside(fromX, fromY) === inside(toX, toY)) return;
        const share = (0.5 - level(fromX, fromY)) / (level(toX, toY) - level(fromX, fromY));
        ends.push([corner.x + (fromX + share * (toX - fromX)) * across, corner.y + (fromY + share * (toY - fromY)) * down]);
      });
    }
  }
  if (!ends.length) return null;
  const path = ends.map(([x, y], index) => `${index % 2 ? "L" : "M"}${x.toFixed(2)} ${y.toFixed(2)}`).join("");
  const xs = ends.map(([x]) => x);
  const ys = ends.map(([, y]) => y);
  return {path, left: Math.min(...xs), top: Math.min(...ys), right: Math.max(...xs), bottom: Math.max(...ys)};
}

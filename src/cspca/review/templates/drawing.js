// The pen and the eraser.

const LEAST_STEP_MM = 0.25;
const ERASER_SHARE = 0.025;

/** The slice of a stroke, or the middle one of a verdict. @param {Mark} mark @param {Viewer} viewer */
function sliceOfMark(mark, viewer) {
  if (mark.kind === "stroke") return Math.round(viewer.placeOf(mark.points_mm[0]).z);
  return Math.round(viewer.placeOf(mark.extent.grid.origin).z) + Math.floor(mark.extent.grid.size[2] / 2);
}

/** @param {Place[]} places */
function strokePath(places) {
  return `M${places[0].x} ${places[0].y}${places.map(({x, y}) => `L${x} ${y}`).join("")}`;
}

/** The strokes on the slice that is shown, by identifier. @param {Sheet} sheet */
function strokesInView({marks, viewer}) {
  return [...marks].flatMap(([id, mark]) => {
    if (mark.kind !== "stroke" || sliceOfMark(mark, viewer) !== viewer.slice) return [];
    return [{id, path: strokePath(mark.points_mm.map(point => viewer.placeOf(point)))}];
  });
}

/** @param {Sheet} sheet */
function drawStrokes(sheet) {
  const strokes = strokesInView(sheet);
  for (const panel of sheet.viewer.panels) {
    panel.drawing.replaceChildren(...strokes.map(({path}) => svgElement("path", {class: "stroke", d: path})));
  }
}

/**
 * A stroke stays on the slice where it began, and ends where the pointer leaves the panel.
 * @param {Sheet} sheet @param {Panel} panel @param {PointerEvent} start @returns {Drag}
 */
function pen(sheet, panel, start) {
  const viewer = sheet.viewer;
  const places = [viewer.placeUnder(start, panel)];
  const line = panel.svg.appendChild(svgElement("path", {class: "stroke", d: strokePath(places)}));
  let hasLeft = false;
  return {
    move(event) {
      const place = viewer.placeUnder(event, panel);
      const last = places[places.length - 1];
      const fromCentre = Math.max(Math.abs(place.x - viewer.centre.x), Math.abs(place.y - viewer.centre.y));
      hasLeft ||= fromCentre > viewer.side / 2 || place.z !== last.z;
      if (hasLeft || Math.hypot(place.x - last.x, place.y - last.y) < LEAST_STEP_MM) return;
      places.push(place);
      line.setAttribute("d", strokePath(places));
    },
    end() {
      line.remove();
      const points_mm = places.map(place => viewer.pointOf(place));
      sheet.change({marks: {[newId()]: {kind: "stroke", scan: panel.scan.scan, points_mm}}});
    },
  };
}

/** Erases each stroke that it touches. @param {Sheet} sheet @param {Panel} panel @param {PointerEvent} start @returns {Drag} */
function eraser(sheet, panel, start) {
  const probe = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
  probe.lineCap = "round";
  probe.lineWidth = 2 * ERASER_SHARE * sheet.viewer.side;
  const move = (/** @type {PointerEvent} */ event) => {
    const {x, y} = sheet.viewer.placeUnder(event, panel);
    // A canvas gives a line of no length no caps, so a dot is lengthened by a hair.
    const touched = strokesInView(sheet).filter(({path}) => probe.isPointInStroke(new Path2D(`${path}h.01`), x, y));
    if (touched.length) sheet.change({marks: Object.fromEntries(touched.map(({id}) => [id, null]))});
  };
  move(start);
  return {move};
}

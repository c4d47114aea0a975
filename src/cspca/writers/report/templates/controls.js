// The mouse, the keys and the buttons of controls.html.

/**
 * What the left button does. It is called when the button goes down, and gives what to do from then on.
 * @typedef {{move: (event: PointerEvent) => void, end?: () => void}} Drag
 * @typedef {(panel: Panel, start: PointerEvent) => Drag} Tool
 */

const ZOOM_STEP = 1.25;
const WHEEL_STEP = 40;
const LEVELS_A_PIXEL = 0.5;

/** The key's name, or "" if it is held with another that makes it the browser's. @param {KeyboardEvent} event */
function plainKey(event) {
  return event.ctrlKey || event.metaKey || event.altKey ? "" : event.key.toLowerCase();
}

/**
 * Let the page's controls work a viewer, in place of the one before.
 * @param {Viewer} viewer
 * @param {Tool} [tool] Without one, the left button sets the window as the right one does.
 */
function control(viewer, tool = windowing) {
  const slider = byId("slice");
  const outlines = byId("outlines");
  slider.max = String(viewer.data.slice_names.length - 1);
  slider.oninput = () => viewer.show(slider.valueAsNumber);
  viewer.listeners.push(() => { slider.valueAsNumber = viewer.slice; });
  outlines.onchange = () => viewer.root.classList.toggle("no-outlines", !outlines.checked);
  byId("zoom-in").onclick = () => viewer.zoom(ZOOM_STEP);
  byId("zoom-out").onclick = () => viewer.zoom(1 / ZOOM_STEP);
  byId("reset").onclick = () => viewer.reset();
  /** @type {Record<string, () => void>} */
  const keys = {
    arrowup: () => viewer.show(viewer.slice + 1),
    arrowdown: () => viewer.show(viewer.slice - 1),
    "+": () => viewer.zoom(ZOOM_STEP),
    "=": () => viewer.zoom(ZOOM_STEP),
    "-": () => viewer.zoom(1 / ZOOM_STEP),
    o: () => outlines.click(),
    r: () => viewer.reset(),
  };
  document.onkeydown = event => {
    const action = keys[plainKey(event)];
    if (!action) return;
    event.preventDefault();
    action();
  };
  for (const panel of viewer.panels) {
    followWheel(viewer, panel);
    followPointer(viewer, panel, tool);
  }
}

/** @param {Viewer} viewer @param {Panel} panel */
function followWheel(viewer, panel) {
  let turned = 0;  // a touchpad sends many small turns
  panel.svg.onwheel = event => {
    event.preventDefault();
    turned += event.deltaY;
    if (Math.abs(turned) < WHEEL_STEP) return;
    const up = -Math.sign(turned);
    turned = 0;
    if (event.ctrlKey) viewer.zoom(ZOOM_STEP ** up, viewer.placeUnder(event, panel));
    else viewer.show(viewer.slice + up);
  };
}

/** @param {Viewer} viewer @param {Panel} panel @param {Tool} tool */
function followPointer(viewer, panel, tool) {
  /** @type {Drag | null} */
  let drag = null;
  panel.svg.oncontextmenu = event => event.preventDefault();
  panel.svg.onpointerdown = event => {
    event.preventDefault();
    panel.svg.setPointerCapture(event.pointerId);
    if (event.button === 1 || event.shiftKey) drag = panning(viewer, panel, event);
    else drag = (event.button === 0 && !event.ctrlKey ? tool : windowing)(panel, event);
  };
  panel.svg.onpointermove = event => {
    drag?.move(event);
    showPointer(viewer, viewer.placeUnder(event, panel));
  };
  panel.svg.onpointerup = panel.svg.onpointercancel = () => {
    drag?.end?.();
    drag = null;
  };
  panel.svg.onpointerleave = () => showPointer(viewer);
}

/** Mark the same place on every scan, or none. @param {Viewer} viewer @param {Place} [place] */
function showPointer(viewer, place) {
  const arm = viewer.side / 70;
  const cross = place ? `M${place.x - arm} ${place.y}h${2 * arm}M${place.x} ${place.y - arm}v${2 * arm}` : "";
  for (const panel of viewer.panels) {
    panel.pointer.setAttribute("d", cross);
    panel.describe(place);
  }
}

/** Right widens the window, and down darkens the scan. @type {Tool} */
function windowing(panel, start) {
  const [black, white] = panel.window;
  return {
    move(event) {
      const width = Math.max(4, white - black + (event.clientX - start.clientX) * LEVELS_A_PIXEL);
      const level = (black + white) / 2 + (event.clientY - start.clientY) * LEVELS_A_PIXEL;
      panel.setWindow([level - width / 2, level + width / 2]);
    },
  };
}

/** @param {Viewer} viewer @param {Panel} panel @param {PointerEvent} start @returns {Drag} */
function panning(viewer, panel, start) {
  const held = viewer.placeUnder(start, panel);
  return {
    move(event) {
      const place = viewer.placeUnder(event, panel);
      viewer.pan(held.x - place.x, held.y - place.y);
    },
  };
}

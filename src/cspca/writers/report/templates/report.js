// The report: the viewer, a still row for each lesion on paper, and the button that copies the text.

function openReport() {
  /** @type {ViewerData} */
  const data = JSON.parse(byId("data").textContent ?? "");
  const suspicious = data.lesions.filter(lesion => lesion.suspicious);
  const fainter = document.querySelector("details#fainter");
  const viewer = new Viewer(byId("viewer"), data);

  /** @param {ViewedLesion[]} lesions @returns {Shape[]} */
  function shapesOf(lesions) {
    return lesions.map(({extent, colour, number, suspicious}) => ({extent, colour, label: `${number}`, faint: !suspicious}));
  }

  function outlineListed() {
    viewer.shapes = shapesOf(fainter?.hasAttribute("open") ? data.lesions : suspicious);
    viewer.show();
  }

  /** @param {ViewedLesion | undefined} lesion */
  function goTo(lesion) {
    if (!lesion) return;
    if (!lesion.suspicious) fainter?.setAttribute("open", "");
    viewer.goTo(lesion);
    viewer.root.scrollIntoView({block: "nearest"});
  }

  control(viewer);
  outlineListed();
  if (suspicious.length) viewer.goTo(suspicious[0]);
  fainter?.addEventListener("toggle", outlineListed);
  document.addEventListener("keydown", event => goTo(data.lesions[Number(plainKey(event)) - 1]));
  for (const element of document.querySelectorAll("[data-lesion]")) {
    element.addEventListener("click", () => goTo(data.lesions[Number(element.getAttribute("data-lesion")) - 1]));
  }

  const keySlices = suspicious.length ? suspicious.map(lesion => lesion.key_slice) : [data.gland_slice];
  for (const slice of new Set(keySlices)) {
    const still = new Viewer(byId("stills").appendChild(htmlElement("div", "panels")), data);
    still.shapes = shapesOf(suspicious);
    still.show(slice);
  }

  byId("copy").onclick = () => {
    getSelection()?.selectAllChildren(byId("text"));
    // The newer clipboard interface is missing on an intranet without HTTPS.
    if (document.execCommand("copy")) byId("copy").textContent = "Copied";
  };
}

openReport();

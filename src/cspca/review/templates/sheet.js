// The exam that is open: its candidates and marks, on the scans and in the table below them.

/**
 * @typedef {{id: string, mark: Verdict}} Proposal
 * @typedef {{view: ViewerData, proposals: Proposal[], marks: Marks}} OpenExam
 * @typedef {ViewedLesion & Proposal} Candidate
 */

const VERDICT_COLOURS = {accepted: "#ff3df2", rejected: "#7f93a8"};
const VERDICT_SIGNS = {accepted: "✓", rejected: "✗"};

/** @param {string} text @param {string} key @param {() => void} action */
function rowButton(text, key, action) {
  const button = htmlElement("button", "", text, ...(key ? [" ", htmlElement("kbd", "", key)] : []));
  button.onclick = event => {
    event.stopPropagation();
    action();
  };
  return button;
}

class Sheet {
  /**
   * @param {OpenExam} opened
   * @param {Outbox} outbox
   * @param {(change: Change) => void} change Saves a change that can be undone.
   */
  constructor({view, proposals, marks}, outbox, change) {
    this.saved = marks;
    this.outbox = outbox;
    this.change = change;
    /** @type {Candidate[]} */
    this.candidates = view.lesions.map((lesion, index) => ({...lesion, ...proposals[index]}));
    /** @type {Candidate | undefined} */
    this.selected = undefined;
    this.viewer = new Viewer(byId("viewer"), view);
    this.viewer.listeners.push(() => drawStrokes(this));
    byId("flags").replaceChildren(...view.flags.map(flag => htmlElement("p", "banner", flag)));
    this.select(this.undecided()[0] ?? this.candidates[0]);
  }

  /** The saved marks with the edits that are on their way. @returns {Map<string, Mark>} */
  get marks() {
    const marks = new Map(Object.entries(this.saved.marks));
    for (const [id, mark] of this.outbox.waiting(this.saved.exam).flatMap(edit => Object.entries(edit.marks ?? {}))) {
      if (mark) marks.set(id, mark);
      else marks.delete(id);
    }
    return marks;
  }

  get hasLesion() {
    return [...this.marks.values()].some(mark => mark.kind !== "rejected");
  }

  undecided() {
    const marks = this.marks;
    return this.candidates.filter(candidate => !marks.has(candidate.id));
  }

  /** @param {Candidate[]} candidates @param {Verdict["kind"]} kind @returns {Record<string, Verdict>} */
  verdicts(candidates, kind) {
    return Object.fromEntries(candidates.map(({id, mark}) => {
      return [id, {...mark, kind, core: kind === "accepted" ? mark.core : undefined}];
    }));
  }

  /** Judge one candidate, and go on to the next. @param {Candidate | undefined} candidate @param {Verdict["kind"]} kind */
  judge(candidate, kind) {
    if (!candidate) return;
    this.change({marks: this.verdicts([candidate], kind)});
    this.select(this.undecided()[0] ?? candidate);
  }

  /** @param {Candidate | undefined} candidate */
  select(candidate) {
    this.selected = candidate ?? this.selected;
    if (candidate) this.viewer.goTo(candidate);
    this.draw();
  }

  /** @param {number} rows */
  selectBeside(rows) {
    if (this.selected) this.select(this.candidates[this.candidates.indexOf(this.selected) + rows] ?? this.selected);
  }

  draw() {
    const marks = this.marks;
    const others = [...marks].filter(([id]) => !this.candidates.some(candidate => candidate.id === id));
    this.viewer.shapes = [
      ...others.flatMap(([, mark]) => mark.kind === "stroke" ? [] : [this.verdictShape(mark, "")]),
      ...this.candidates.map(candidate => this.candidateShape(candidate, marks.get(candidate.id))),
    ];
    this.viewer.show();
    byId("marks").replaceChildren(
      ...this.candidates.map(candidate => this.candidateRow(candidate, marks.get(candidate.id))),
      ...others.map(([id, mark]) => this.markRow(id, mark)),
    );
  }

  /** @param {Verdict} verdict @param {string} number @returns {Shape} */
  verdictShape({extent, kind}, number) {
    return {extent, colour: VERDICT_COLOURS[kind], label: number + VERDICT_SIGNS[kind], faint: kind === "rejected"};
  }

  /** @param {Candidate} candidate @param {Mark | undefined} mark @returns {Shape} */
  candidateShape(candidate, mark) {
    const {extent, colour, number, suspicious} = candidate;
    if (mark && mark.kind !== "stroke") return this.verdictShape(mark, `${number} `);
    return {extent, colour, label: `${number}`, faint: !suspicious, bold: candidate === this.selected};
  }

  /** @param {Candidate} candidate @param {Mark | undefined} mark */
  candidateRow(candidate, mark) {
    const key = htmlElement("span", "key", `${candidate.number}`);
    key.style.background = candidate.colour;
    const accept = rowButton("Accept", "Y", () => this.judge(candidate, "accepted"));
    const reject = rowButton("Reject", "N", () => this.judge(candidate, "rejected"));
    accept.setAttribute("aria-pressed", `${mark?.kind === "accepted"}`);
    reject.setAttribute("aria-pressed", `${mark?.kind === "rejected"}`);
    const state = mark?.kind ?? (candidate.suspicious ? "to decide" : "below the threshold: you need not decide");
    const row = this.row(key, candidate.description, state, [accept, reject]);
    row.classList.toggle("selected", candidate === this.selected);
    row.onclick = () => this.select(candidate);
    return row;
  }

  /** A stroke, or a verdict on a candidate of an earlier result. @param {string} id @param {Mark} mark */
  markRow(id, mark) {
    const slice = sliceOfMark(mark, this.viewer);
    const what = mark.kind !== "stroke" ? "A candidate of an earlier result" : mark.points_mm.length > 1 ? "Stroke" : "Dot";
    const erase = rowButton("Erase", "", () => this.change({marks: {[id]: null}}));
    const where = this.viewer.data.slice_names[slice] ?? "beyond the slices shown";
    const row = this.row("", `${what}, ${where}`, mark.kind === "stroke" ? "lesion" : mark.kind, [erase]);
    row.onclick = () => this.viewer.show(slice);
    return row;
  }

  /** @param {string | Node} key @param {string} description @param {string} state @param {Node[]} buttons */
  row(key, description, state, buttons) {
    const isLesion = ["accepted", "lesion"].includes(state);
    const cells = [htmlElement("td", "", key), htmlElement("td", "", description)];
    cells.push(htmlElement("td", isLesion ? "lesion-mark" : "faint", state), htmlElement("td", "number", ...buttons));
    return htmlElement("tr", "", ...cells);
  }
}

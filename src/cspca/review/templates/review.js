// The review page: going from exam to exam, and what each key does.

class Review {
  /** @param {{folder: string, candidates_hidden: boolean}} settings */
  constructor(settings) {
    this.settings = settings;
    this.outbox = new Outbox(settings.folder, marks => this.showSaving(marks));
    this.list = new WorkList(name => this.open(name));
    /** @type {Sheet | null} */
    this.sheet = null;
    /** @type {{exam: ReviewedExam, change: Change}[]} What would undo each change, the latest last. */
    this.undoing = [];
    /** Between exams keys and strokes do nothing, so that none is taken for an exam that the reader has not seen. */
    this.isBusy = false;
    this.isErasing = false;
  }

  async start() {
    addEventListener("keydown", event => this.onKey(event));
    for (const button of document.querySelectorAll("[data-key]")) {
      button.addEventListener("click", () => this.act(button.getAttribute("data-key") ?? ""));
      // A button that kept the focus would be pressed again by the space bar, in the next exam.
      button.addEventListener("mousedown", event => event.preventDefault());
    }
    await this.outbox.sendAll();
    await this.list.load();
    const asked = decodeURIComponent(location.hash.slice(1));
    await this.open(this.list.tasks.has(asked) ? asked : this.list.nextToDo() ?? this.list.beside(1));
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z";
    const key = isUndo ? "z" : plainKey(event);
    if (!Object.hasOwn(this.actions(), key)) return;
    event.preventDefault();
    if (!event.repeat) this.act(key);
  }

  /** @param {string} key */
  act(key) {
    if (!this.isBusy) this.actions()[key]();
  }

  /** @returns {Record<string, () => unknown>} */
  actions() {
    const sheet = this.sheet;
    const always = {
      z: () => this.undo(),
      pageup: () => this.open(this.list.beside(-1)),
      pagedown: () => this.open(this.list.beside(1)),
    };
    if (!sheet) return always;
    return {
      ...always,
      y: () => sheet.judge(sheet.selected, "accepted"),
      n: () => sheet.judge(sheet.selected, "rejected"),
      a: () => this.acceptSuspicious(sheet),
      arrowleft: () => sheet.selectBeside(-1),
      arrowright: () => sheet.selectBeside(1),
      enter: () => this.finish(sheet),
      c: () => this.clear(sheet),
      s: () => this.leave(sheet, {status: "skipped"}),
      e: () => this.setErasing(!this.isErasing),
    };
  }

  /** @param {string | undefined} name */
  async open(name) {
    if (name === undefined) return;
    this.isBusy = true;
    this.list.select(name);
    history.replaceState(null, "", `#${encodeURIComponent(name)}`);
    /** @type {OpenExam | Error} */
    const opened = await ask(`exams/${encodeURIComponent(name)}`).catch(error => error);
    if (name !== this.list.current) return;
    byId("case").textContent = name;
    byId("exam").hidden = opened instanceof Error;
    byId("unopened").hidden = !byId("exam").hidden;
    if (opened instanceof Error) {
      byId("unopened").textContent = opened.message;
      showStatus(byId("status"), null);
      this.sheet = null;
    } else {
      this.show(opened);
    }
    this.isBusy = false;
  }

  /** @param {OpenExam} opened */
  show(opened) {
    const sheet = new Sheet(opened, this.outbox, change => this.change(sheet, change));
    control(sheet.viewer, (panel, start) => {
      if (this.isBusy) return {move() {}};
      return (this.isErasing ? eraser : pen)(sheet, panel, start);
    });
    this.sheet = sheet;
    this.setErasing(false);
    this.hint(sheet.candidates.length || this.settings.candidates_hidden ? "" : "The model has no candidate here.");
    const isUntouched = opened.marks.status === "unfinished" && !sheet.marks.size;
    if (!isUntouched) this.list.setStatus(opened.marks.exam.case, opened.marks.status);
    showStatus(byId("status"), isUntouched ? null : opened.marks.status);
    sheet.viewer.show();
  }

  /** Save a change, and note how to undo it. @param {Sheet} sheet @param {Change} change */
  change(sheet, change) {
    const before = sheet.marks;
    const marks = Object.fromEntries(Object.keys(change.marks ?? {}).map(id => [id, before.get(id) ?? null]));
    const status = change.status || FINISHED.includes(sheet.saved.status) ? sheet.saved.status : undefined;
    this.undoing.push({exam: sheet.saved.exam, change: {marks, status}});
    return this.post(sheet.saved.exam, change);
  }

  /** @param {ReviewedExam} exam @param {Change} change */
  post(exam, change) {
    const saving = this.outbox.post(exam, {...change, id: newId(), candidates_hidden: this.settings.candidates_hidden});
    this.hint("");
    this.showSaving();
    return saving;
  }

  /** Undo the latest change, and go back to its exam. */
  async undo() {
    const latest = this.undoing.pop();
    if (!latest) return this.hint("There is nothing to undo.");
    await this.post(latest.exam, latest.change);
    if (latest.exam.case !== this.list.current) await this.open(latest.exam.case);
  }

  /** @param {Sheet} sheet */
  acceptSuspicious(sheet) {
    const suspicious = sheet.undecided().filter(candidate => candidate.suspicious);
    if (suspicious.length) this.change(sheet, {marks: sheet.verdicts(suspicious, "accepted"), yields: true});
    else this.hint("No suspicious candidate is left to accept.");
  }

  /** @param {Sheet} sheet */
  finish(sheet) {
    const open = sheet.undecided().find(candidate => candidate.suspicious);
    if (open) {
      sheet.select(open);
      this.hint(`Candidate ${open.number} is not decided: accept it with Y, or reject it with N.`);
    } else if (!sheet.hasLesion) {
      this.hint("No lesion is marked. If the exam has no csPCa, press C.");
    } else {
      this.leave(sheet, {status: "positive"});
    }
  }

  /** @param {Sheet} sheet */
  clear(sheet) {
    if (sheet.hasLesion) this.hint("A lesion is marked. Erase or reject it first, or press Enter to finish.");
    else this.leave(sheet, {marks: sheet.verdicts(sheet.undecided(), "rejected"), yields: true, status: "clear"});
  }

  /** Set the status, and once that is saved go on to the next exam. @param {Sheet} sheet @param {Change} change */
  async leave(sheet, change) {
    this.isBusy = true;
    const isSaved = await this.change(sheet, change);
    if (sheet.saved.exam.case !== this.list.current) return;
    this.isBusy = false;
    if (!isSaved) return;
    if (sheet.saved.status !== change.status) return this.hint("Another tab has changed this exam: check its marks.");
    const next = this.list.nextToDo();
    if (next === undefined) this.hint("That was the last exam. Next, give this folder to cspca prepare as --labels.");
    await this.open(next);
  }

  /** @param {Marks} [marks] What the server has just saved. */
  showSaving(marks) {
    if (marks) this.list.setStatus(marks.exam.case, marks.status);
    if (marks && this.sheet && sameExam(marks.exam, this.sheet.saved.exam)) {
      this.sheet.saved = marks;
      showStatus(byId("status"), marks.status);
    }
    this.sheet?.draw();
    const {failures, letters} = this.outbox;
    const kept = letters.length ? " This browser keeps the changes, and saves them as soon as it can." : "";
    byId("unsaved").hidden = !failures.size;
    byId("unsaved").textContent = `NOT SAVED: ${[...failures.keys()].join(", ")}. ${[...failures.values()][0]}${kept}`;
    byId("saved").textContent = failures.size ? "Not saved" : letters.length ? "Saving…" : "Saved";
  }

  /** @param {boolean} isErasing */
  setErasing(isErasing) {
    this.isErasing = isErasing;
    byId("eraser").setAttribute("aria-pressed", `${isErasing}`);
    document.body.classList.toggle("erasing", isErasing);
  }

  /** @param {string} sentence */
  hint(sentence) {
    byId("hint").textContent = sentence;
  }
}

new Review(JSON.parse(byId("settings").textContent ?? "")).start().catch(error => {
  byId("unopened").textContent = error.message;
  byId("unopened").hidden = false;
});

// The list of exams.

/** @typedef {{case: string, status: string | null}} Task */

const FINISHED = ["positive", "clear"];

/** @param {HTMLElement} element @param {string | null} status */
function showStatus(element, status) {
  element.className = `status ${status ?? ""}`;
  element.textContent = status;
}

class WorkList {
  /** @param {(name: string) => void} open */
  constructor(open) {
    this.open = open;
    /** @type {Map<string, {status: string | null, row: HTMLElement, label: HTMLElement}>} In order. */
    this.tasks = new Map();
    this.current = "";
  }

  async load() {
    /** @type {{tasks: Task[], left_out: string[]}} */
    const {tasks, left_out} = await ask("exams");
    this.tasks = new Map(tasks.map(({case: name, status}) => {
      const label = htmlElement("span", "");
      const row = htmlElement("li", "", htmlElement("span", "case", name), label);
      row.title = name;
      row.onclick = () => this.open(name);
      showStatus(label, status);
      return [name, {status, row, label}];
    }));
    byId("work-list").replaceChildren(...[...this.tasks.values()].map(task => task.row));
    byId("left-out").textContent = left_out.length ? `${left_out.length} more need cspca predict to be run again.` : "";
    byId("left-out").title = left_out.join(", ");
    this.count();
  }

  /** @param {string} name @param {string} status */
  setStatus(name, status) {
    const task = this.tasks.get(name);
    if (!task) return;
    task.status = status;
    showStatus(task.label, status);
    this.count();
  }

  /** @param {string} name */
  select(name) {
    this.tasks.get(this.current)?.row.removeAttribute("aria-current");
    this.current = name;
    this.tasks.get(name)?.row.setAttribute("aria-current", "true");
    this.tasks.get(name)?.row.scrollIntoView({block: "nearest"});
  }

  /** The exam that is a number of rows from the current one. @param {number} rows @returns {string | undefined} */
  beside(rows) {
    const names = [...this.tasks.keys()];
    return names[names.indexOf(this.current) + rows];
  }

  /** The first exam that is still to do, from the current one on and then from the top. */
  nextToDo() {
    const names = [...this.tasks.keys()];
    const after = names.indexOf(this.current) + 1;
    const isToDo = (/** @type {string} */ name) => (this.tasks.get(name)?.status ?? "unfinished") === "unfinished";
    return [...names.slice(after), ...names.slice(0, after)].find(isToDo);
  }

  count() {
    const finished = [...this.tasks.values()].filter(task => FINISHED.includes(task.status ?? ""));
    byId("progress").textContent = `${finished.length} of ${this.tasks.size} exams finished`;
  }
}

// Edits on their way to the server. Until it has saved one, the browser keeps it, also for a page that is opened later.

/**
 * @typedef {{kind: "stroke", scan: string, points_mm: number[][]}} Stroke
 * @typedef {{kind: "accepted" | "rejected", proposed_by: string, score: number, extent: Extent, core?: Extent}} Verdict
 * @typedef {Stroke | Verdict} Mark
 * @typedef {{case: string, voxel_hash: string, centre_mm: number[]}} ReviewedExam
 * @typedef {{exam: ReviewedExam, status: string, marks: Record<string, Mark>}} Marks
 * @typedef {{marks?: Record<string, Mark | null>, yields?: boolean, status?: string}} Change
 * @typedef {Change & {id: string, candidates_hidden: boolean}} Edit
 * @typedef {{exam: ReviewedExam, edit: Edit}} Letter
 */

const RETRY_MS = 2000;
const PATIENCE_MS = 15000;
const LARGEST_KEPT_ALIVE = 20000;
const BAD_REQUEST = 400;
let idCount = 0;

/** An identifier that sorts after those made before it. */
function newId() {
  return `${Date.now()}-${String(idCount++).padStart(6, "0")}-${Math.random().toString(36).slice(2, 8)}`;
}

/** @param {ReviewedExam} one @param {ReviewedExam} other */
function sameExam(one, other) {
  return one.case === other.case && one.voxel_hash === other.voxel_hash;
}

/**
 * The server's answer. A failure is an error with a sentence for the reader, and the response as its cause.
 * @param {string} address
 * @param {RequestInit} [options]
 */
async function ask(address, options) {
  const response = await fetch(address, {signal: AbortSignal.timeout(PATIENCE_MS), ...options}).catch(() => {
    throw new Error("cspca review does not answer: start it again, and open the address that it prints.");
  });
  if (!response.ok) throw new Error(await response.text(), {cause: response});
  return response.json();
}

class Outbox {
  /**
   * @param {string} folder Tells this output folder from others.
   * @param {(marks?: Marks) => void} report Called when something was saved, or could not be.
   */
  constructor(folder, report) {
    this.prefix = `cspca-review/${folder}/`;
    this.report = report;
    const keys = Object.keys(localStorage).filter(key => key.startsWith(this.prefix)).sort();
    /** @type {Letter[]} */
    this.letters = keys.map(key => JSON.parse(localStorage[key]));
    /** @type {Map<string, string>} Why a case's edits are not saved. */
    this.failures = new Map();
    setInterval(() => this.failures.size && this.sendAll(), RETRY_MS);
    addEventListener("beforeunload", event => this.failures.size && event.preventDefault());
  }

  /** @param {ReviewedExam} exam */
  waiting(exam) {
    return this.letters.filter(letter => sameExam(letter.exam, exam)).map(letter => letter.edit);
  }

  /** @param {ReviewedExam} exam @param {Edit} edit */
  post(exam, edit) {
    this.letters.push({exam, edit});
    const sending = this.send(exam);
    localStorage.setItem(this.prefix + edit.id, JSON.stringify({exam, edit}));
    return sending;
  }

  async sendAll() {
    const exams = new Map(this.letters.map(({exam}) => [exam.case + exam.voxel_hash, exam]));
    await Promise.all([...exams.values()].map(exam => this.send(exam)));
  }

  /**
   * Send all of an exam's waiting edits, so that they keep their order whichever request arrives first.
   * @param {ReviewedExam} exam
   * @returns {Promise<boolean>} Whether they are saved.
   */
  async send(exam) {
    const edits = this.waiting(exam);
    const body = JSON.stringify({exam, edits});
    try {
      // A request that is kept alive outlives its tab, but a browser allows only small ones.
      const marks = await ask("marks", {method: "POST", body, keepalive: body.length < LARGEST_KEPT_ALIVE});
      const isNewest = this.forget(edits);
      this.failures.delete(exam.case);
      this.report(isNewest ? marks : undefined);
      return true;
    } catch (error) {
      const {message, cause} = /** @type {Error} */ (error);
      if (!edits.some(edit => this.waiting(exam).includes(edit))) return true;
      if (cause instanceof Response && cause.status === BAD_REQUEST) this.forget(edits.slice(0, 1));
      this.failures.set(exam.case, message);
      this.report();
      return false;
    }
  }

  /** Drop edits, and say whether any was still waiting. @param {Edit[]} edits */
  forget(edits) {
    const count = this.letters.length;
    this.letters = this.letters.filter(letter => !edits.includes(letter.edit));
    for (const edit of edits) localStorage.removeItem(this.prefix + edit.id);
    return this.letters.length < count;
  }
}

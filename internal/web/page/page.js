// @ts-check
// Draws /status. Its strings come from other processes, so they only ever become text nodes.

/**
 * The parts of internal/report that the page reads.
 * @typedef {{pid: number, rule: string, descendant?: boolean, executable: string, project?: string, stack?: string,
 *   directory?: string, uid: number, user?: string, age_seconds: number, cpu_cores: number, memory_bytes: number}} Subject
 * @typedef {{phase: string, remaining_seconds: number}} Countdown
 * @typedef {Subject & {verdict: string, reason: string, depth: number, update?: number, countdown?: Countdown}} Process
 * @typedef {Subject & {verdict: string, reason: string, operation?: string, interrupted?: boolean,
 *   holding?: {pid: number, executable: string}[]}} Update
 * @typedef {Subject & {time: string, action: string, outcome: string, signal: string, proof: string, detail?: string}} Action
 * @typedef {{pid: number, version: string, config: string, started: string, interval_seconds: number, dry_run: boolean,
 *   healthy: boolean, problems?: string[]}} Daemon
 * @typedef {{time: string, processes: Process[] | null, updates: Update[] | null, unreadable: number, daemon: Daemon,
 *   recent?: Action[]}} Status
 */

/**
 * @typedef {Node | string} Content
 * @typedef {{verdict: string, row: HTMLElement}} Line
 * @typedef {[label: string, className: string]} Column
 */

const refreshMilliseconds = 1000;
const timeoutMilliseconds = 10000;

/** The verdicts, most urgent first. */
const urgency = ["orphaned", "stalled", "unknown", "protected", "zombie", "live"];

/** @type {Record<string, string>} The colour of a verdict or an outcome. */
const tones = {
  orphaned: "bad", stalled: "warn", unknown: "warn", protected: "info", live: "good",
  ended: "good", sent: "info", failed: "bad", spared: "warn",
};

/** @type {Record<string, string>} */
const phases = {
  "reported": "Left running: its rule only reports",
  "dry-run": "Would have been ended, but this is a dry run",
  "rate-limited": "Waiting for the rate limit",
  "blocked": "Left running: the self-test failed",
  "signalled": "Signalled; waiting for it to exit",
  "failed": "Could not be ended",
};

/** @type {Column[]} */
const processColumns = [
  ["Verdict", ""], ["What", "what"], ["Stack", "stack"], ["PID", "number"], ["Age", "number"], ["CPU", "number"],
  ["Memory", "number"], ["Why", "why"],
];

/** @type {Column[]} */
const actionColumns = [
  ["Outcome", ""], ["What", "what"], ["Stack", "stack"], ["PID", "number"], ["Signal", "when"], ["When", "when"], ["Why", "why"],
];

/**
 * Spells out control codes and direction marks, with which a name could pass for another.
 * @param {string} text
 * @returns {string}
 */
function visible(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`);
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...Content} content
 * @returns {HTMLElement}
 */
function element(tag, className, ...content) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...content.map((part) => (typeof part === "string" ? visible(part) : part)));
  return made;
}

/**
 * Makes the children of a node equal to the wanted ones, and keeps those that are, so that a selection survives.
 * @param {Node} parent
 * @param {Node[]} wanted
 * @returns {void}
 */
function patch(parent, wanted) {
  const present = [...parent.childNodes];
  for (const extra of present.slice(wanted.length)) extra.remove();
  wanted.forEach((node, i) => {
    const old = present[i];
    if (!old) parent.appendChild(node);
    else if (old.cloneNode().isEqualNode(node.cloneNode())) patch(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
}

/**
 * @param {string} id
 * @param {...Content} content
 * @returns {void}
 */
function fill(id, ...content) {
  const target = document.getElementById(id);
  if (target) patch(target, [...element("div", "", ...content).childNodes]);
}

/**
 * Gives the two largest units of a span, as in 3d4h.
 * @param {number} seconds
 * @returns {string}
 */
function duration(seconds) {
  const s = Math.max(0, Math.round(seconds));
  const amounts = [s / 86400, (s / 3600) % 24, (s / 60) % 60, s % 60].map(Math.floor);
  const first = amounts.findIndex((amount) => amount > 0);
  if (first < 0) return "0s";
  return amounts.map((amount, i) => (amount ? amount + "dhms"[i] : "")).slice(first, first + 2).join("");
}

/**
 * @param {number} size
 * @returns {string}
 */
function bytes(size) {
  if (size >= 1e9) return `${(size / 1e9).toFixed(1)} GB`;
  return size >= 1e6 ? `${Math.round(size / 1e6)} MB` : `${Math.round(size / 1e3)} kB`;
}

/**
 * @param {string} word
 * @param {string} [tone]
 * @returns {HTMLElement}
 */
function badge(word, tone = tones[word] ?? "") {
  return element("span", `badge ${tone}`, word);
}

/**
 * @param {Column[]} columns
 * @param {Content[][]} cells
 * @returns {HTMLElement}
 */
function row(columns, cells) {
  return element("tr", "", ...columns.map(([label, className], i) => {
    const cell = element("td", className, ...cells[i]);
    cell.dataset.label = label;
    return cell;
  }));
}

/**
 * @param {Column[]} columns
 * @param {HTMLElement[][]} groups of rows
 * @param {string} ifEmpty
 * @returns {HTMLElement}
 */
function table(columns, groups, ifEmpty) {
  if (groups.length === 0) return element("p", "empty", ifEmpty);
  const head = element("tr", "", ...columns.map(([label, className]) => element("th", className, label)));
  return element("table", "", element("thead", "", head), ...groups.map((rows) => element("tbody", "", ...rows)));
}

/**
 * @param {string} path
 * @returns {string}
 */
function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * The cells What, Stack and PID. Only the top of a tree says whose it is and where it runs.
 * @param {Subject & {operation?: string}} subject
 * @param {number} depth
 * @returns {Content[][]}
 */
function identity(subject, depth) {
  const name = [baseName(subject.executable), subject.operation].filter(Boolean).join(" ");
  const what = element("div", depth ? "branch" : "", element(depth ? "span" : "strong", "", name));
  if (subject.rule && !subject.descendant) what.append(" ", element("span", "detail", subject.rule));
  if (!depth) {
    const owner = subject.user || `uid ${subject.uid}`;
    what.append(element("div", "detail", subject.directory ? `${owner} in ${subject.directory}` : owner));
  }
  return [[what], [[subject.project, subject.stack].filter(Boolean).join("/")], [String(subject.pid)]];
}

/**
 * @param {Process | Update} subject
 * @param {number} depth
 * @param {Content[]} next what happens to it next, or what to do about it
 * @returns {Line}
 */
function line(subject, depth, next) {
  const made = row(processColumns, [
    [badge(subject.verdict)],
    ...identity(subject, depth),
    [duration(subject.age_seconds)],
    [`${Math.round(subject.cpu_cores * 100)}%`],
    [bytes(subject.memory_bytes)],
    [subject.reason, ...next],
  ]);
  made.dataset.pid = String(subject.pid);
  made.style.setProperty("--depth", String(Math.min(depth, 8)));
  made.classList.toggle("below", depth > 0);
  return { verdict: subject.verdict, row: made };
}

/**
 * @param {Countdown | undefined} countdown
 * @param {boolean} dryRun
 * @param {number} sinceScan in seconds
 * @returns {Content[]}
 */
function countdownNote(countdown, dryRun, sinceScan) {
  if (!countdown) return [];
  let text = phases[countdown.phase] ?? countdown.phase;
  if (countdown.phase === "grace") {
    const left = countdown.remaining_seconds - sinceScan;
    text = `${dryRun ? "Would be ended" : "Will be ended"} ${left >= 1 ? `in ${duration(left)}` : "at the next scan"}`;
  }
  return [element("div", countdown.phase === "reported" ? "next" : "next bad", text)];
}

/**
 * @param {Update} update
 * @returns {Content[]}
 */
function stallNotes(update) {
  if (update.interrupted) return [element("div", "next warn", "Interrupted once; reaperd sends no second signal")];
  if (update.verdict !== "stalled") return [];
  const held = (update.holding ?? []).map((child) => `${baseName(child.executable)} (${child.pid})`).join(", ");
  return [
    held ? element("div", "", `Its program still holds ${held}`) : "",
    element("div", "next warn", "To cancel it: ", element("code", "", `reaperd interrupt ${update.pid}`)),
  ];
}

/**
 * Groups the processes below their CLI, or below the top of their own tree. The most urgent tree comes first.
 * @param {Status} status
 * @param {number} sinceScan in seconds
 * @returns {HTMLElement[][]}
 */
function trees(status, sinceScan) {
  const byCLI = new Map((status.updates ?? []).map((update) => [update.pid, [line(update, 0, stallNotes(update))]]));
  /** @type {Line[][]} */
  const loose = [];
  for (const process of status.processes ?? []) {
    let tree = byCLI.get(process.update ?? 0);
    if (!tree) {
      if (process.depth === 0 || loose.length === 0) loose.push([]);
      tree = loose[loose.length - 1];
    }
    tree.push(line(process, process.depth, countdownNote(process.countdown, status.daemon.dry_run, sinceScan)));
  }
  /** @type {(tree: Line[]) => number} */
  const rank = (tree) => urgency.findIndex((verdict) => tree.some((member) => member.verdict === verdict));
  return [...loose, ...byCLI.values()].sort((a, b) => rank(a) - rank(b)).map((tree) => tree.map((member) => member.row));
}

/**
 * @param {Action} action
 * @param {number} now the daemon's time, in milliseconds
 * @returns {HTMLElement}
 */
function actionRow(action, now) {
  const when = element("time", "", `${duration((now - Date.parse(action.time)) / 1000)} ago`);
  when.title = new Date(action.time).toLocaleString();
  return row(actionColumns, [
    [badge(action.outcome)],
    ...identity(action, 0),
    [action.signal],
    [when],
    [action.proof, action.detail ? element("div", `next ${tones[action.outcome] ?? ""}`, action.detail) : ""],
  ]);
}

/**
 * @param {string} label
 * @param {number} count
 * @param {string} tone shown unless the count is zero
 * @param {string} [note]
 * @returns {HTMLElement}
 */
function total(label, count, tone, note = "") {
  const value = element("dd", "quiet", element("strong", count ? tone : "", String(count)), note);
  return element("div", "", element("dt", "", label), value);
}

/**
 * @param {Status} status
 * @returns {void}
 */
function drawTotals(status) {
  const processes = status.processes ?? [];
  const updates = status.updates ?? [];
  const orphans = processes.filter((process) => process.verdict === "orphaned");
  const memory = orphans.reduce((sum, orphan) => sum + orphan.memory_bytes, 0);
  const cores = orphans.reduce((sum, orphan) => sum + orphan.cpu_cores, 0);
  const stalled = updates.filter((update) => update.verdict === "stalled").length;
  const unknown = processes.filter((process) => process.verdict === "unknown").length;
  fill("totals",
    total("Orphans", orphans.length, "bad", orphans.length ? `${bytes(memory)}, ${cores.toFixed(1)} cores` : ""),
    total("Stalled updates", stalled, "warn"),
    total("Live updates", updates.length - stalled, "good"),
    total("Cannot be judged", unknown + status.unreadable, "warn", status.unreadable ? `of which ${status.unreadable} unreadable` : ""));
  document.title = orphans.length + stalled ? `(${orphans.length + stalled}) reaperd` : "reaperd";
}

/**
 * @param {Status} status
 * @param {number} now the daemon's time, in milliseconds
 * @returns {void}
 */
function draw(status, now) {
  const { daemon } = status;
  // Before the first scan the time is Go's zero, long before 1970.
  const scanned = Date.parse(status.time) > 0;
  const sinceScan = Math.max(0, (now - Date.parse(status.time)) / 1000);
  fill("health", daemon.healthy ? badge("healthy", "good") : badge("unhealthy", "bad"));
  fill("scanned", scanned ? `scanned ${duration(sinceScan)} ago` : "no scan yet");
  fill("notices",
    ...(daemon.problems ?? []).map((problem) => element("p", daemon.healthy ? "notice" : "notice bad", problem)),
    daemon.dry_run ? element("p", "notice info", "Dry run: nothing is signalled.") : "");
  drawTotals(status);
  fill("running", table(processColumns, trees(status, sinceScan),
    scanned ? "No update is running, and no process matches a rule." : "Nothing is known before the first scan."));
  fill("recent", table(actionColumns, (status.recent ?? []).map((action) => [actionRow(action, now)]), "None yet."));
  fill("daemon", [
    `Version ${daemon.version}`,
    `pid ${daemon.pid}`,
    `up ${duration((now - Date.parse(daemon.started)) / 1000)}`,
    `scans every ${daemon.interval_seconds}s`,
    daemon.config || "built-in defaults",
  ].join(" · "));
}

/** @returns {Promise<void>} */
async function refresh() {
  try {
    // fetch refuses an address with a password in it, which a relative one would take from the page's.
    const address = new URL("status", location.origin + location.pathname);
    const response = await fetch(address, { signal: AbortSignal.timeout(timeoutMilliseconds) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    // The browser's clock may differ from the daemon's. The header drops the fraction of a second.
    draw(await response.json(), Date.parse(response.headers.get("Date") ?? "") + 500 || Date.now());
    document.body.classList.remove("offline");
  } catch (error) {
    fill("health", badge("no answer", "bad"));
    fill("scanned");
    fill("notices", element("p", "notice bad", `reaperd does not answer, so what follows is old. Trying again. (${error})`));
    document.body.classList.add("offline");
  }
  // A hidden tab gets no frames, and so costs the daemon nothing.
  setTimeout(() => requestAnimationFrame(refresh), refreshMilliseconds);
}

refresh();

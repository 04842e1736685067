// @ts-check
// Draws page.json, which has all the wording. Its strings come from other processes, so they only ever become text nodes.

/**
 * The types of internal/view.
 * @typedef {{text: string, command?: string, tone?: string}} Note
 * @typedef {{pid: number, word: string, tone?: string, what: string, depth?: number, age: string, cpu: string, memory: string,
 *   why?: string, next?: string, signal?: string}} Row
 * @typedef {{key: string, title: string, operation?: string, state: string, tone?: string, directory?: string, user?: string,
 *   totals?: string, notes?: Note[], rows?: Row[], folded?: boolean}} Block
 * @typedef {{title: string, totals: string, folded?: boolean, blocks: Block[]}} Stack
 * @typedef {{key: string, title: string, notes?: Note[], blocks?: Block[], stacks?: Stack[]}} Section
 * @typedef {{section: string, label: string, count: number, detail?: string, tone?: string}} Tile
 * @typedef {{tab: string, host: string, health: Note, scanned: string, notices?: Note[], tiles: Tile[], sections: Section[],
 *   footer: string[]}} Page
 * @typedef {Node | string | undefined} Content
 */

const refreshMilliseconds = 1000;
/** A hidden tab shows only its title, and should cost the daemon next to nothing. */
const hiddenRefreshMilliseconds = 30000;
const timeoutMilliseconds = 5000;
const copiedMilliseconds = 2000;

const filter = /** @type {HTMLInputElement} */ (document.getElementById("filter"));

/** @type {{page: Page, time: Date} | undefined} */
let lastAnswer;

/** @type {Map<string | undefined, boolean>} Whether each stack on the page is folded, by its key. */
let foldedStacks = new Map();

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
 * @param {string | undefined} className
 * @param {...Content} content
 * @returns {HTMLElement}
 */
function element(tag, className, ...content) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const part of content) if (part) made.append(typeof part === "string" ? visible(part) : part);
  return made;
}

/**
 * Names an element, so that a refresh finds it again wherever it has moved.
 * @param {string | number} key
 * @param {HTMLElement} made
 * @returns {HTMLElement}
 */
function keyed(key, made) {
  made.dataset.key = String(key);
  return made;
}

/**
 * Indexes siblings by their keys. Those without one go by their order among their kind.
 * @param {Node} parent
 * @returns {Map<string, ChildNode>}
 */
function childrenByKey(parent) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return new Map([...parent.childNodes].map((node) => {
    const name = `${node.nodeName} ${node instanceof HTMLElement ? node.dataset.key : ""}`;
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return [`${name} ${seen.get(name)}`, node];
  }));
}

/**
 * Makes a node like the wanted one and keeps every descendant that is still wanted, so that the selection, the focus
 * and what the reader has unfolded survive.
 * @param {Node} present
 * @param {Node} wanted
 * @param {boolean} holdOrder keeps what is already shown in its present order
 * @returns {void}
 */
function patch(present, wanted, holdOrder) {
  if (present.nodeValue !== wanted.nodeValue) present.nodeValue = wanted.nodeValue;
  const [have, want] = [childrenByKey(present), childrenByKey(wanted)];
  for (const [key, node] of have) if (!want.has(key)) node.remove();
  /** @type {Node | null} */
  let place = present.firstChild;
  for (const [key, node] of want) {
    const old = have.get(key);
    if (old instanceof HTMLButtonElement) node.textContent = old.textContent; // it may say "Copied"
    if (old instanceof HTMLElement && node instanceof HTMLElement) {
      if (old.className !== node.className) old.className = node.className;
      if (old.style.cssText !== node.style.cssText) old.style.cssText = node.style.cssText;
    }
    if (old) patch(old, node, holdOrder);
    if (old && (old === place || holdOrder)) place = old.nextSibling;
    else present.insertBefore(old ?? node, place);
  }
}

/**
 * @param {string} id
 * @param {...Content} content
 * @returns {void}
 */
function fill(id, ...content) {
  const target = document.getElementById(id);
  const inUse = scrollY > 0 || !getSelection()?.isCollapsed || target?.matches(":hover, :focus-within");
  if (target) patch(target, element("div", "", ...content), Boolean(inUse));
}

/**
 * @param {string} word
 * @param {string} [tone]
 * @returns {HTMLElement}
 */
function badge(word, tone = "") {
  return element("span", `badge ${tone}`, word);
}

/**
 * @param {Note} note
 * @returns {HTMLElement}
 */
function drawNote({ text, command, tone = "" }) {
  const copyable = command && element("span", "command", element("code", "", command), element("button", "", "Copy"));
  return keyed(command ?? "", element("p", `note ${tone}`, element("span", "", text), copyable));
}

/**
 * Copies the command beside a button.
 * @param {HTMLButtonElement} button
 * @returns {Promise<void>}
 */
async function copy(button) {
  const code = /** @type {HTMLElement} */ (button.previousElementSibling);
  try {
    await navigator.clipboard.writeText(code.innerText);
    button.textContent = "Copied";
  } catch {
    // A page served over plain HTTP from another host gets no clipboard.
    getSelection()?.selectAllChildren(code);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => { button.textContent = "Copy"; }, copiedMilliseconds);
}

/**
 * @param {Row} row
 * @returns {[label: string, className: string, ...content: Content[]][]}
 */
function cells(row) {
  return [
    [row.signal ? "Outcome" : "Verdict", "word", badge(row.word, row.tone)],
    ["What", "what", element("div", row.depth ? "branch" : "", row.what)],
    ["PID", "number", String(row.pid)],
    row.signal ? ["Signal", "number", row.signal] : ["Age", "number", row.age],
    ["CPU", "number", row.cpu],
    ["Memory", "number", row.memory],
    ["Why", "why", row.why, row.next && element("div", "next", row.next)],
  ];
}

/**
 * @param {Row} row
 * @returns {HTMLElement}
 */
function drawRow(row) {
  const made = element("tr", row.depth ? "below" : "", ...cells(row).map(([label, className, ...content]) => {
    const cell = element("td", className, ...content);
    cell.dataset.label = label;
    return cell;
  }));
  made.style.setProperty("--depth", String(Math.min(row.depth ?? 0, 8)));
  return keyed(row.pid, made);
}

/**
 * @param {boolean | undefined} folded how it starts; after that it is the reader's
 * @param {string} className
 * @param {Content[]} summary
 * @param {...Content} content
 * @returns {HTMLElement}
 */
function foldable(folded, className, summary, ...content) {
  const made = element("details", className, element("summary", "", ...summary), ...content);
  made.toggleAttribute("open", !folded);
  return made;
}

/**
 * @param {Block} block
 * @param {boolean} [inStack] whose title need not be said again
 * @returns {HTMLElement}
 */
function drawBlock(block, inStack) {
  const head = [
    element("strong", "", inStack ? "" : block.title),
    block.operation && keyed("operation", element("span", "", block.operation)),
    badge(block.state, block.tone),
    element("span", "quiet", [block.user, block.directory].filter(Boolean).join(" in ")),
    element("span", "totals", block.totals),
  ].slice(inStack ? 1 : 0);
  let body = element("div", "head", ...head);
  if (block.rows) {
    const headings = element("tr", "", ...cells(block.rows[0]).map(([label, className]) => element("th", className, label)));
    const table = element("table", "", element("thead", "", headings), element("tbody", "", ...block.rows.map(drawRow)));
    // Someone who looks for a pid wants to see its row.
    const sought = block.rows.some((row) => words().includes(String(row.pid)));
    body = keyed(String(sought), foldable(block.folded && !sought, "", head, table));
  }
  return keyed(block.key, element("div", "run", body, ...(block.notes ?? []).map(drawNote)));
}

/** @returns {string[]} */
function words() {
  return filter.value.toLowerCase().split(/\s+/).filter(Boolean);
}

/**
 * @param {Block} block
 * @returns {boolean} whether it has every word of the filter
 */
function matches(block) {
  const rows = (block.rows ?? []).flatMap((row) => [row.pid, row.word, row.what]);
  const notes = block.rows ? [] : (block.notes ?? []).map((note) => note.text);
  const text = [block.title, block.operation, block.state, block.user, block.directory, ...rows, ...notes].join(" ").toLowerCase();
  return words().every((word) => text.includes(word));
}

/**
 * @param {Stack} stack
 * @returns {HTMLElement[]} none if the filter leaves nothing of it
 */
function drawStack(stack) {
  const blocks = stack.blocks.filter(matches);
  if (blocks.length === 0) return [];
  const part = blocks.length < stack.blocks.length ? `${blocks.length} of ${stack.blocks.length} runs` : "";
  const summary = [element("strong", "", stack.title), element("span", "quiet", part), element("span", "totals", stack.totals)];
  const filtered = words().length > 0;
  const key = `${filtered} ${stack.title}`;
  const folded = foldedStacks.get(key) ?? (stack.folded && !filtered);
  // A folded stack gets no rows: thousands of them would be drawn again every second.
  return [keyed(key, foldable(folded, "stack", summary, ...(folded ? [] : blocks.map((block) => drawBlock(block, true)))))];
}

/**
 * @param {Section} section
 * @returns {HTMLElement[]} none if the filter leaves nothing of it
 */
function drawSection(section) {
  const items = [...(section.blocks ?? []).filter(matches).map((block) => drawBlock(block)), ...(section.stacks ?? []).flatMap(drawStack)];
  const filtered = words().length > 0;
  if (filtered && items.length === 0) return [];
  // A section's notes are about all of it, and their command would end more than a filter shows.
  const notes = filtered ? [] : (section.notes ?? []).map(drawNote);
  const made = element("section", "", element("h2", "", section.title), element("div", "", ...notes), element("div", "", ...items));
  made.id = section.key;
  return [keyed(section.key, made)];
}

/**
 * @param {Tile} tile
 * @returns {HTMLElement}
 */
function drawTile({ section, label, count, detail, tone }) {
  const made = element("a", "tile", element("span", "", label), element("strong", count ? tone : "", String(count)), detail);
  made.setAttribute("href", `#${section}`);
  return made;
}

/**
 * @param {Page} page
 * @returns {void}
 */
function drawSections(page) {
  const stacks = /** @type {NodeListOf<HTMLDetailsElement>} */ (document.querySelectorAll(".stack"));
  foldedStacks = new Map([...stacks].map((stack) => [stack.dataset.key, !stack.open]));
  const sections = page.sections.flatMap(drawSection);
  fill("sections", ...sections, sections.length === 0 && words().length > 0 ? element("h2", "quiet", "Nothing matches the filter.") : "");
}

/**
 * @param {Page} page
 * @returns {void}
 */
function draw(page) {
  document.title = visible(page.tab);
  fill("outage");
  fill("host", page.host && `on ${page.host}`);
  fill("health", badge(page.health.text, page.health.tone));
  fill("scanned", page.scanned);
  fill("notices", ...(page.notices ?? []).map((notice) => element("p", `notice ${notice.tone}`, notice.text)));
  fill("totals", ...page.tiles.map(drawTile));
  drawSections(page);
  fill("daemon", page.footer.join(" · "));
}

/**
 * @param {boolean} refused is set when the daemon is there, and will not show its status
 * @returns {void}
 */
function drawOutage(refused) {
  const what = refused ? "reaperd refuses to show its status" : "reaperd does not answer";
  const when = lastAnswer ? ` What follows is from its last answer, at ${lastAnswer.time.toLocaleString()}.` : "";
  document.title = visible(["No answer", lastAnswer?.page.host, "reaperd"].filter(Boolean).join(" · "));
  fill("outage", element("p", "", `${what}.${when} Trying again.`));
  fill("health", badge("no answer", "bad"));
  fill("scanned");
}

/** @returns {Promise<void>} */
async function refresh() {
  // fetch refuses an address with a password in it, which a relative one would take from the page's.
  const address = new URL("page.json", location.origin + location.pathname);
  const response = await fetch(address, { signal: AbortSignal.timeout(timeoutMilliseconds) }).catch(() => undefined);
  /** @type {Page | undefined} */
  const page = response?.ok ? await response.json().catch(() => undefined) : undefined;
  document.body.classList.toggle("offline", !page);
  if (!page) return drawOutage(response?.status === 401 || response?.status === 403);
  lastAnswer = { page, time: new Date() };
  draw(page);
}

/** @returns {Promise<void>} */
function pause() {
  return new Promise((resolve) => {
    setTimeout(resolve, document.hidden ? hiddenRefreshMilliseconds : refreshMilliseconds);
    document.onvisibilitychange = () => resolve();
  });
}

/** @returns {void} */
function redraw() {
  if (lastAnswer) drawSections(lastAnswer.page);
}

filter.addEventListener("input", redraw);
document.addEventListener("toggle", ({ target }) => target instanceof Element && target.matches(".stack") && redraw(), true);
document.addEventListener("click", ({ target }) => target instanceof HTMLButtonElement && copy(target));
for (;;) {
  await refresh().catch(reportError);
  await pause();
}

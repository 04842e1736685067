// Builds elements, and brings those on the page up to date. Strings come from other processes, so they only ever become
// text nodes.

/** @typedef {Node | string | undefined} Content */

/**
 * Spells out control codes and direction marks, with which a name could pass for another.
 * @param {string} text
 * @returns {string}
 */
export function visible(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`);
}

/**
 * @param {string} tag
 * @param {string | undefined} className
 * @param {...Content} content
 * @returns {HTMLElement}
 */
export function element(tag, className, ...content) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const part of content) {
    if (part) made.append(typeof part === "string" ? visible(part) : part);
  }
  return made;
}

/**
 * Names an element, so that a refresh finds it again wherever it has moved.
 * @param {string | number} key
 * @param {HTMLElement} made
 * @returns {HTMLElement}
 */
export function keyed(key, made) {
  made.dataset.key = String(key);
  return made;
}

/**
 * @param {string} id of an element of index.html
 * @returns {HTMLElement}
 */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * Indexes siblings by their keys. Those without one go by their order among their kind.
 * @param {Node} parent
 * @returns {Map<string, ChildNode>}
 */
function childrenByKey(parent) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  /** @type {Map<string, ChildNode>} */
  const children = new Map();
  for (const node of parent.childNodes) {
    const name = `${node.nodeName} ${node instanceof HTMLElement ? node.dataset.key : ""}`;
    const occurrence = (seen.get(name) ?? 0) + 1;
    seen.set(name, occurrence);
    children.set(`${name} ${occurrence}`, node);
  }
  return children;
}

/**
 * @param {HTMLElement} present
 * @param {HTMLElement} wanted
 * @returns {void}
 */
function patchAttributes(present, wanted) {
  for (const name of ["class", "href", "open"]) {
    const value = wanted.getAttribute(name);
    if (value === null) present.removeAttribute(name);
    else if (value !== present.getAttribute(name)) present.setAttribute(name, value);
  }
  // The content policy forbids setting the style as an attribute.
  if (present.style.cssText !== wanted.style.cssText) present.style.cssText = wanted.style.cssText;
}

/**
 * Gives a node the wanted one's children. It keeps every descendant that is still wanted, so that the selection and the
 * focus survive.
 * @param {Node} present
 * @param {Node} wanted
 * @param {boolean} holdOrder keeps what is already shown in its present order
 * @returns {boolean} whether something was held out of its wanted place
 */
function patch(present, wanted, holdOrder) {
  if (present.nodeValue !== wanted.nodeValue) present.nodeValue = wanted.nodeValue;
  const have = childrenByKey(present);
  const want = childrenByKey(wanted);
  for (const [key, node] of have) {
    if (!want.has(key)) node.remove();
  }
  let isOutOfOrder = false;
  /** @type {Node | null} */
  let place = present.firstChild;
  for (const [key, node] of want) {
    const old = have.get(key);
    if (!old) {
      present.insertBefore(node, place);
      continue;
    }
    if (old instanceof HTMLElement && node instanceof HTMLElement) patchAttributes(old, node);
    // A button keeps its own text, which may say "Copied".
    if (!(old instanceof HTMLButtonElement) && patch(old, node, holdOrder)) isOutOfOrder = true;
    if (old === place) {
      place = old.nextSibling;
    } else if (holdOrder) {
      isOutOfOrder = true;
      place = old.nextSibling;
    } else {
      present.insertBefore(old, place);
    }
  }
  return isOutOfOrder;
}

/**
 * Replaces what an element of index.html holds.
 * @param {string} id
 * @param {Content[]} content
 * @param {boolean} [holdOrder] keeps what is already shown in its present order
 * @returns {boolean} whether something was held out of its wanted place
 */
export function fill(id, content, holdOrder = false) {
  const focused = document.activeElement;
  const isOutOfOrder = patch(byId(id), element("div", "", ...content), holdOrder);
  // An element loses the focus when it is moved.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  return isOutOfOrder;
}

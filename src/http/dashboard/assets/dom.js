// Strings become text nodes here, and no markup is ever parsed, so nothing from the API can become HTML.

/** @typedef {Node | string | false | null | undefined | Child[]} Child */
/** @typedef {Record<string, string | number | boolean>} Attributes */

const SVG_TAGS = new Set(["svg", "path", "line", "rect", "circle", "text"]);

/**
 * Makes an element from "tag.class.class".
 * @param {string} selector
 * @param {Attributes} attributes
 * @param {...Child} children
 * @returns {Element}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** @param {Node} node */
const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

/**
 * Makes the children of `parent` like `wanted`. Nodes are kept, by `data-key` or else in order, so that focus,
 * selection and scrolling outlast a refresh.
 * @param {Element} parent
 * @param {Node[]} wanted
 */
export function patch(parent, wanted) {
  const spare = new Map();
  for (const node of parent.childNodes) {
    if (!spare.get(identity(node))?.push(node)) spare.set(identity(node), [node]);
  }
  const nodes = wanted.map((node) => update(spare.get(identity(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Node | undefined} node
 * @param {Node} model
 * @returns {Node}
 */
function update(node, model) {
  if (!node) return model;
  if (node.isEqualNode(model)) return node;
  if (node instanceof Text) return Object.assign(node, { data: model.data });
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  patch(node, [...model.childNodes]);
  return node;
}

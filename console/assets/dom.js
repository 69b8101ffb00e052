// Builds elements and patches the page. Strings only ever become text nodes or
// attribute values, so no name can turn into markup.

const svgTags = new Set(['svg', 'g', 'path', 'line', 'rect', 'circle', 'text', 'title']);

// Properties are copied by patch, as attributes are.
const properties = ['onclick', 'oninput', 'onchange', 'onkeydown', 'onsubmit', 'onblur', 'onpointermove', 'onpointerleave', 'checked', 'selected'];

// h makes an element from "tag.class.class", optional attributes, and children.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === null || value === false) continue;
    if (name === 'class') classes.push(value);
    else if (properties.includes(name)) element[name] = value;
    else element.setAttribute(name, value === true ? '' : value);
  }
  if (classes.length > 0) element.setAttribute('class', classes.join(' '));
  element.append(...present(children));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child !== undefined && child !== null && child !== false && child !== '');
}

// patch makes the children of parent look like the given ones, reusing the nodes
// that are there, so that focus, selection and scrolling survive each frame. An
// element is reused only for one with the same tag and id.
export function patch(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const ids = new Set(wanted.map((node) => node.id));
  for (const old of [...parent.children]) {
    if (old.id && !ids.has(old.id)) old.remove();
  }
  wanted.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (old?.nodeName === node.nodeName && old.id === node.id) update(old, node);
    else if (!old || old.id || node.id) parent.insertBefore(node, old ?? null);
    else old.replaceWith(node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, node) {
  if (old === node) return;
  if (old instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  if (old.hasAttribute('data-keep')) return; // looks after its own content
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name) && name !== 'open') old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of properties) {
    if (old[name] !== node[name]) old[name] = node[name];
  }
  // Touching the options of a list that is open would close it.
  if (old.tagName !== 'SELECT' || old !== document.activeElement) patch(old, ...node.childNodes);
}

export const byId = (id) => document.getElementById(id);

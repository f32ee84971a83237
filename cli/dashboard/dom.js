// Pages are made of elements and text nodes alone, never of markup, so nobody's words can become part of the page.

/** Attributes and children that are null, undefined or false are left out. */
export function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value != null && value !== false) setAttribute(element, name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) element.append(child instanceof Node ? child : visible(String(child)));
  }
  return element;
}

/** Control characters, and the marks that make text run the other way, are spelt out as the commands do. */
function visible(text) {
  return text.replace(/[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);
}

function setAttribute(element, name, value) {
  // The page's security policy allows styles only this way.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** Gives `old` the children of `fresh`, and touches only what differs: focus, selection and a click all outlast an update. */
export function patch(old, fresh) {
  const [before, after] = [[...old.childNodes], [...fresh.childNodes]];
  before.slice(after.length).forEach((node) => node.remove());
  after.forEach((node, index) => {
    const present = before[index];
    if (!present) old.append(node);
    else if (present.isEqualNode(node)) return;
    else if (present.nodeName !== node.nodeName || node instanceof Text) present.replaceWith(node);
    else {
      present.getAttributeNames().filter((name) => !node.hasAttribute(name)).forEach((name) => present.removeAttribute(name));
      for (const { name, value } of node.attributes) {
        if (present.getAttribute(name) !== value) setAttribute(present, name, value);
      }
      patch(present, node);
    }
  });
}

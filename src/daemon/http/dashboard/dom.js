// Changes the page in place, so that focus, selection and scrolling outlive a poll.
// Text goes in only as text: much of it comes from switches and other machines.

export const byId = (id) => document.getElementById(id);

export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

export function setText(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

/** Sets the text of each `data-field` below `root`. */
export function fill(root, texts) {
  for (const [field, text] of Object.entries(texts)) {
    setText(root.querySelector(`[data-field="${field}"]`), text);
  }
}

/** Gives `parent` one child for each item, in order, and keeps the children that it can. */
export function syncChildren(parent, items, { key = (_, index) => index, create, update }) {
  const keys = items.map((item, index) => String(key(item, index)));
  const wanted = new Set(keys);
  const kept = new Map();
  for (const child of [...parent.children]) {
    if (wanted.has(child.dataset.key) && !kept.has(child.dataset.key)) kept.set(child.dataset.key, child);
    else child.remove();
  }
  let next = parent.firstElementChild;
  items.forEach((item, index) => {
    const child = kept.get(keys[index]) ?? create(item, index);
    if (child.dataset.key === undefined) child.dataset.key = keys[index];
    update(child, item, index);
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  });
}

export function syncTexts(parent, tag, texts) {
  syncChildren(parent, texts, { create: () => document.createElement(tag), update: setText });
}

export function syncRows(section, rows, cell = "td") {
  syncChildren(section, rows, {
    create: () => document.createElement("tr"),
    update: (row, texts) => syncTexts(row, cell, texts),
  });
}

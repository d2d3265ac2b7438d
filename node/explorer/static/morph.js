// Makes what is shown equal to a fresh copy, touching only what differs, so that focus and
// selection survive. Siblings are told apart by `id` or `data-key`, and otherwise by their order.
export function morph(shown, fresh, isLeftAlone) {
  if (shown.isEqualNode(fresh) || isLeftAlone(shown)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const had = childrenByKey(shown);
  let next = shown.firstChild;
  const removeUpTo = (end) => {
    while (next !== end) {
      const passed = next;
      next = next.nextSibling;
      passed.remove();
    }
  };
  for (const [key, wanted] of childrenByKey(fresh)) {
    const kept = had.get(key);
    // Moving an element would blur it, so what stands before it makes way instead.
    if (kept?.parentNode === shown && kept.nodeType === Node.ELEMENT_NODE) removeUpTo(kept);
    if (kept && kept === next) {
      next = next.nextSibling;
      morph(kept, wanted, isLeftAlone);
    } else {
      shown.insertBefore(wanted, next);
    }
  }
  removeUpTo(null);
}

function childrenByKey(parent) {
  const counts = new Map();
  return new Map([...parent.childNodes].map((child) => {
    const name = `${child.nodeName} ${child.id || child.dataset?.key || ""}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    return [`${name} ${counts.get(name)}`, child];
  }));
}

// Runs in the page, on the node that a reference names. It returns what is wrong, or `true` if
// nothing is left for the keyboard to do.
function act(task, text) {
  const element = this.nodeType === Node.ELEMENT_NODE ? this : this.parentElement;
  if (!element?.isConnected) return "It is no longer on the page.";
  const field = element.closest("label")?.control ?? element;
  const announce = () => {
    for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true }));
  };
  if (task !== "point" && element.closest(":disabled")) return "It is disabled.";

  if (task === "select") {
    if (field.localName !== "select") return "It is not a <select>. Click it, then its option.";
    const options = [...field.options].filter((it) => !it.disabled);
    const option =
      options.find((it) => it.label === text) ?? options.find((it) => it.value === text);
    if (!option) return `Its options are ${JSON.stringify(options.map((it) => it.label))}.`;
    option.selected = true;
    announce();
  } else if (task === "type") {
    const buttons = /^(button|checkbox|file|image|radio|reset|submit)$/;
    if (!field.matches(":read-write, input:not([readonly])") || buttons.test(field.type)) {
      return "It takes no text.";
    }
    field.focus();
    if (/^(color|date|datetime-local|month|range|time|week)$/.test(field.type)) {
      // The prototype's setter, since frameworks put their own on the element.
      Object.getOwnPropertyDescriptor(Object.getPrototypeOf(field), "value").set.call(field, text);
      announce();
      return field.value === text ? true : `A ${field.type} field does not take that text.`;
    }
    if (field.select) field.select();
    else field.ownerDocument.getSelection().selectAllChildren(field);
  } else if (task === "click") {
    if (element.localName === "option") return "Use `select` on its list.";
    const range = element.ownerDocument.createRange();
    range.selectNode(this);
    const box = (this === element ? element : range).getClientRects()[0];
    if (!box) return "It is not visible.";
    const top = element.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    const isReached = !top || element.contains(top) || top.contains(element);
    if (!isReached && top.closest("label")?.control !== element) {
      return `It is covered by ${top.cloneNode().outerHTML.slice(0, 200)}`;
    }
  }
}

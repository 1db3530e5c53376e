// Comments on the lines of a diff or an amendment. They go with the decision, those from other pages of the diff too.
import { loadDraft, saveDraft } from "./drafts.js";

const form = document.getElementById("decide");
// remarks maps a place, such as "cart.go:12", to its text, and the line and the content that it was written on.
const remarks = new Map();

export function takeRemarks() {
  for (const [place, remark] of JSON.parse(loadDraft("remarks") ?? "[]")) {
    // Once the content has changed, that number may be another line's.
    const outdated = remark.line !== undefined && remark.shown !== form?.elements.shown.value;
    if (outdated) remarks.set(`${place} of an earlier version, "${remark.line}"`, { text: remark.text });
    else remarks.set(place, remark);
  }
  if (!form) return showUnsent();
  for (const file of document.querySelectorAll(".file")) offerOnLines(file);
  for (const edit of document.querySelectorAll("[data-place]")) {
    const button = element("button", { type: "button", className: "quiet", textContent: "Comment" });
    edit.append(button);
    offer(button, `on "${edit.dataset.place}"`, undefined, (editor) => edit.appendChild(editor));
  }
  list();
  form.addEventListener("formdata", ({ formData }) => {
    for (const [place, { text }] of remarks) {
      formData.append("place", place);
      formData.append("remark", text);
    }
  });
}

// showUnsent is for a question that someone else has decided.
function showUnsent() {
  const section = document.getElementById("unsent");
  const written = [loadDraft("decide/comment"), ...[...remarks].map(([place, { text }]) => `${place}: ${text}`)].filter(Boolean);
  if (!section || written.length === 0) return;
  section.querySelector("pre").textContent = written.join("\n");
  section.hidden = false;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A file is one stop for the tab key, and the arrow keys move within it.
function offerOnLines(file) {
  const buttons = [...file.querySelectorAll("tr.add, tr.del, tr.same")].map((row, i) => {
    const removed = row.className === "del";
    const cell = row.cells[removed ? 0 : 1];
    const place = `${file.dataset.path}:${cell.textContent}${removed ? " (removed line)" : ""}`;
    const button = element("button", { type: "button", tabIndex: i ? -1 : 0, ariaLabel: `Comment on ${place}` }, cell.textContent);
    cell.replaceChildren(button);
    offer(button, place, row.cells[2].textContent.trim().slice(0, 80), (editor) => {
      const below = element("tr", { className: "remark" }, element("td", { colSpan: 3 }, editor));
      row.after(below);
      return below;
    });
    return button;
  });
  file.addEventListener("keydown", (event) => {
    const at = buttons.indexOf(event.target);
    const next = buttons[at + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    if (at < 0 || !next) return;
    event.preventDefault();
    [event.target.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  });
}

// offer has a button open an editor. insert puts that on the page, and returns what to remove to close it.
function offer(button, place, line, insert) {
  let editor;
  const open = () => {
    editor = element("textarea", { rows: 2, value: remarks.get(place)?.text ?? "", ariaLabel: `Comment on ${place}`, placeholder: `Comment on ${place}` });
    editor.dataset.remark = place;
    const inserted = insert(editor);
    editor.addEventListener("input", () => keep(place, editor.value, line));
    editor.addEventListener("keydown", ({ key }) => {
      if (key !== "Escape") return;
      button.focus();
      if (!editor.value) inserted.remove();
    });
  };
  if (remarks.has(place)) open();
  button.addEventListener("click", () => {
    if (!editor?.isConnected) open();
    editor.focus();
  });
}

function keep(place, text, line) {
  if (text.trim()) remarks.set(place, { text, line, shown: form.elements.shown.value });
  else remarks.delete(place);
  saveDraft("remarks", JSON.stringify([...remarks]));
  list();
}

// list shows all that would be sent.
function list() {
  const items = [...remarks].map(([place, { text }]) => {
    const remove = element("button", { type: "button", className: "quiet", textContent: "Remove", ariaLabel: `Remove the comment on ${place}` });
    remove.addEventListener("click", () => {
      for (const editor of document.querySelectorAll("[data-remark]")) {
        if (editor.dataset.remark === place) editor.value = "";
      }
      keep(place, "");
      form.focus();
    });
    return element("li", {}, element("code", {}, place), remove, element("span", {}, text));
  });
  document.getElementById("remarks").replaceChildren(...items);
}

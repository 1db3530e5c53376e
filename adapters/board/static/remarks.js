// Comments on the lines of a diff or an amendment. They go with the decision, those from other pages of the diff too.
import { loadDraft, saveDraft } from "./drafts.js";

const form = document.getElementById("decide");
// remarks maps a place, such as "cart.go:12", to its text.
let remarks;

export function takeRemarks() {
  if (!form) return;
  remarks = new Map(JSON.parse(loadDraft("remarks") ?? "[]"));
  for (const file of document.querySelectorAll(".file")) offerOnLines(file);
  for (const edit of document.querySelectorAll("[data-place]")) {
    const button = element("button", { type: "button", className: "quiet", textContent: "Comment" });
    edit.append(button);
    offer(button, `on "${edit.dataset.place}"`, (editor) => edit.appendChild(editor));
  }
  list();
  form.addEventListener("formdata", ({ formData }) => {
    for (const [place, text] of remarks) {
      formData.append("place", place);
      formData.append("remark", text);
    }
  });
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
    offer(button, place, (editor) => {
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
function offer(button, place, insert) {
  let editor;
  const open = () => {
    editor = element("textarea", { rows: 2, value: remarks.get(place) ?? "", ariaLabel: `Comment on ${place}`, placeholder: `Comment on ${place}` });
    editor.dataset.remark = place;
    const inserted = insert(editor);
    editor.addEventListener("input", () => keep(place, editor.value));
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

function keep(place, text) {
  if (text.trim()) remarks.set(place, text);
  else remarks.delete(place);
  saveDraft("remarks", JSON.stringify([...remarks]));
  list();
}

// list shows all that would be sent.
function list() {
  const items = [...remarks].map(([place, text]) => {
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

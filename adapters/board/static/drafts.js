// Half-typed text lasts as long as its tab, or until the server has taken it.

// A key starts with the board's directory, since one host may mount several. A private board's secret path is left out,
// because it changes with each start.
const board = new URL(".", location.href).pathname.replace(/^\/private-\w+/, "");
const keyOf = (name) => board + document.body.dataset.drafts + name;

export const loadDraft = (name) => sessionStorage.getItem(keyOf(name));
export const saveDraft = (name, text) => sessionStorage.setItem(keyOf(name), text);

const nameOf = (field) => `${field.form.getAttribute("id")}/${field.name}`;

export function keepDrafts() {
  const used = document.querySelector("[data-used-drafts]")?.dataset.usedDrafts;
  for (const key of Object.keys(sessionStorage)) {
    if (used && key.startsWith(board + used)) sessionStorage.removeItem(key);
  }
  for (const field of document.querySelectorAll("form[id] textarea")) {
    field.value ||= loadDraft(nameOf(field)) ?? "";
  }
  for (const choice of document.querySelectorAll("[name=choice]")) {
    choice.checked = choice.value === loadDraft(nameOf(choice));
  }
  document.addEventListener("input", ({ target }) => {
    if (target.matches("form[id] textarea, [name=choice]")) saveDraft(nameOf(target), target.value);
  });
}

// Keyboard shortcuts: a key activates the element with that `data-key`. A digit selects a classification; Enter saves.
const classifyBar = document.getElementById("classify");

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=radio], [type=checkbox]), textarea, select");
  if (isTyping && event.key === "Escape") event.target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!target?.checkVisibility()) return;
  event.preventDefault();
  if (target.matches("input, select")) target.focus();
  target.click();
});

// Suggest the punchlist item that already contains this case, until the reviewer selects one.
let hasSelectedItem = false;
classifyBar?.addEventListener("change", ({ target }) => {
  hasSelectedItem ||= target.name === "item_id";
  if (target.name !== "classification" || hasSelectedItem) return;
  const suggestedOption = classifyBar.querySelector(`[data-suggested="${target.value}"]`);
  classifyBar.querySelector("[name=item_id]").value = suggestedOption?.value ?? "";
});

// Browsers submit a form on Enter from every field except a <select>.
classifyBar?.querySelector("select").addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  event.target.form.requestSubmit();
});

// Prevent a double submit, which would create a second punchlist item.
classifyBar?.closest("form").addEventListener("submit", () => (classifyBar.querySelector("button").disabled = true));
window.addEventListener("pageshow", () => classifyBar && (classifyBar.querySelector("button").disabled = false));

document.getElementById("explain-all")?.addEventListener("click", ({ currentTarget }) => {
  currentTarget.remove();
  htmx.trigger(document.body, "explain-all");
});

document.querySelector("[data-select-all]")?.addEventListener("change", ({ target }) => {
  for (const checkbox of document.querySelectorAll("[name=conversation]")) checkbox.checked = target.checked;
});

// Scroll to a message on this page instead of navigating, so that the evidence and scope panels keep their state.
document.addEventListener("click", (event) => {
  const message = document.getElementById(`message-${event.target.closest("[data-message]")?.dataset.message}`);
  if (!message) return;
  event.preventDefault();
  location.replace(`#${message.id}`);
  message.scrollIntoView();
  document.getElementById("judgment").focus({ preventScroll: true });
});

// Focus the judgment panel, so that the arrow keys and the space bar scroll it.
window.addEventListener("load", () => {
  if (document.activeElement === document.body) document.getElementById("judgment")?.focus({ preventScroll: true });
  document.querySelector("#judgment :target")?.scrollIntoView();
});

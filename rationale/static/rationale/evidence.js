// Scroll `panel` so that the highlighted quote, or else the cited step, is near its top.
function scrollToCitation(panel) {
  const cited = panel?.querySelector("#quote") ?? panel?.querySelector(".c-cited");
  const offset = cited ? cited.getBoundingClientRect().top - panel.getBoundingClientRect().top : 0;
  if (cited && offset > panel.clientHeight / 2) panel.scrollTop += offset - panel.clientHeight / 4;
}

document.addEventListener("htmx:afterSettle", ({ detail: { target } }) => {
  if (target.id !== "evidence") return;
  target.scrollTop = 0;
  target.focus();
  scrollToCitation(target);
});
// The page is hidden until its theme is set, so elements have no layout before the load event.
window.addEventListener("load", () => scrollToCitation(document.getElementById("evidence")));

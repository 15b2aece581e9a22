// Save a rating as soon as its button is clicked. A later comment is saved with the same rating.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches(".ask-feedback")) return;
  event.preventDefault();
  const ratingButtons = [...form.querySelectorAll("[aria-pressed]")];
  const selectedButton = ratingButtons.includes(event.submitter) ? event.submitter : ratingButtons.find((button) => button.ariaPressed === "true");
  const comment = form.elements.comment.value;
  const response = await fetch(form.action, {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-CSRFToken": form.elements.csrfmiddlewaretoken.value },
    body: JSON.stringify({ ...form.dataset, rating: selectedButton.value, comment }),
  }).catch(() => null);
  const status = form.querySelector("output");
  if (!response?.ok) {
    status.value = "That was not saved. Please try again.";
    return;
  }
  for (const button of ratingButtons) button.ariaPressed = button === selectedButton;
  form.querySelector(".ask-form").hidden = selectedButton !== event.submitter;
  status.value = comment ? "Thank you. Your comment was saved." : "Thank you.";
});

document.querySelector(".ask-form [name=message]")?.focus({ preventScroll: true });

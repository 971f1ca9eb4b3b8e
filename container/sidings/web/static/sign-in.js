import { h } from "./dom.js";
import { signIn } from "./node.js";

export function signInPage(problem, onsignedin) {
  const field = h("input", { id: "secret", type: "password", required: true, autocomplete: "current-password" });
  const alert = h("p.problem", { role: "alert" }, problem);

  function onsubmit(event) {
    event.preventDefault();
    const secret = field.value.trim().split("#/sign-in/").pop();
    signIn(encodeURI(secret)).then(onsignedin, (error) => (alert.textContent = error.message));
  }

  return h(
    "form.card.sign-in",
    { onsubmit },
    h("h1", "Sign in"),
    alert,
    h("label", { for: "secret" }, "Your token"),
    h("div.actions", field, h("button.primary", "Sign in")),
    h(
      "p.muted",
      "An admin gives you one with ",
      h("code", "sidings user add"),
      ". You can also paste the link that ",
      h("code", "sidings console"),
      " prints, or the content of ",
      h("code", "admin.token"),
      ".",
    ),
  );
}

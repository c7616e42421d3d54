// A button beside each command. Without it, or without a clipboard, one click still selects the whole command.

for (const command of navigator.clipboard ? document.querySelectorAll(".command") : []) {
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy" });
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(command.querySelector("code").textContent);
    button.textContent = "Copied";
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
  command.append(button);
}

// Reports a request that got no response. Every page works without this script.
const connectionError = () => document.getElementById("connection-error");
document.addEventListener("htmx:error", ({ detail }) => {
  if (detail.error?.name !== "AbortError") connectionError().hidden = false;
});
document.addEventListener("htmx:before:request", () => {
  connectionError().hidden = true;
});

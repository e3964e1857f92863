// Shows a stored report.html. A plain link cannot fetch it, because a link carries no token.
import { fileUrl, message, request } from "./api.js";

try {
  const text = await (await request(fileUrl(decodeURIComponent(location.hash.slice(1)), "report.html"))).text();
  document.documentElement.replaceWith(new DOMParser().parseFromString(text, "text/html").documentElement);
} catch (error) {
  document.body.textContent = message(error);
}

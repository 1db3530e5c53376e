// The pages work without scripts. These keep them current, keep half-typed text, and take comments on lines.
import { keepDrafts } from "./drafts.js";
import { followPage, followTranscript } from "./live.js";
import { takeRemarks } from "./remarks.js";

const address = new URL(location.href);
address.searchParams.delete("done");
history.replaceState(null, "", address);

keepDrafts();
takeRemarks();
followPage();
followTranscript();

// The server knows a second click for what it is. This only shows that the first has been taken.
document.addEventListener("submit", (event) => {
  if (event.target.method === "post" && !event.submitter?.hidden) event.target.setAttribute("aria-busy", "true");
});

document.body.dataset.ready = "true";

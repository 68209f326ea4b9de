/**
 * @file The entry point: upload forms, progress pages, lazy loading of evidence, and keyboard
 * shortcuts. The server renders all content.
 */

import { UploadForm } from "./upload-form.js";

const RETRY_DELAY_MILLISECONDS = 2000;

/** Replaces each result card with a version that includes its evidence, one request at a time. */
async function loadEvidence() {
  for (const result of document.querySelectorAll("[data-evidence-url]")) {
    const response = await fetch(result.dataset.evidenceUrl).catch(() => null);
    if (response?.ok) {
      result.innerHTML = await response.text();
    } else {
      const placeholder = result.querySelector(".evidence-placeholder");
      placeholder.textContent = "The evidence could not be fetched.";
    }
  }
}

/**
 * Updates a progress page in place, which preserves the focus, and reloads it when the job ends.
 * @param {HTMLElement} panel
 */
async function pollJob(panel) {
  const statusLine = panel.querySelector("[role=status]");
  const progressBar = panel.querySelector("progress");
  while (true) {
    const response = await fetch(panel.dataset.jobUrl).catch(() => null);
    if (!response) {
      statusLine.textContent = "The server does not respond. Trying again…";
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MILLISECONDS));
      continue;
    }
    const { state, step, done, total } = await response.json();
    if (state !== "running") return location.reload();
    // The status line is a live region, so it changes only with the step.
    const statusText = "isStopping" in panel.dataset ? "Stopping…" : `${step}…`;
    if (statusLine.textContent !== statusText) statusLine.textContent = statusText;
    if (done < total) progressBar.value = done / total;
    else progressBar.removeAttribute("value");
  }
}

/**
 * Keeps a frame as high as its document, so that the page has only one scroll bar.
 * @param {HTMLIFrameElement} frame
 */
function fitFrameToContent(frame) {
  const observeContent = () => {
    const { documentElement } = frame.contentDocument;
    const resizeFrame = () => (frame.style.height = `${documentElement.offsetHeight + 2}px`);
    new ResizeObserver(resizeFrame).observe(documentElement);
  };
  frame.addEventListener("load", observeContent);
  observeContent();
}

/**
 * Cancels the submission by a button with `data-confirm` unless the user confirms it.
 * @param {SubmitEvent} event
 */
function confirmSubmission(event) {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
}

/**
 * Clicks the element whose `data-shortcut-key` is the pressed key, unless it ignores the pointer.
 * @param {KeyboardEvent} event
 */
function handleShortcutKey(event) {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const element = document.querySelector(`[data-shortcut-key="${CSS.escape(event.key)}"]`);
  if (element && getComputedStyle(element).pointerEvents !== "none") element.click();
}

for (const form of document.querySelectorAll("form[data-upload]")) new UploadForm(form);
document.querySelectorAll("[data-job-url]").forEach(pollJob);
document.querySelectorAll(".report-frame").forEach(fitFrameToContent);
document.addEventListener("submit", confirmSubmission);
document.addEventListener("keydown", handleShortcutKey);
loadEvidence();

/** @file The forms that send texts and files. */

import { FileSelection } from "./file-selection.js";
import { FormState } from "./form-state.js";

const ADDED_TEXTAREA_ROW_COUNT = 5;
const CHANGED_OPTION_SELECTOR = ".form-options option:checked:not([selected])";
const NO_RESPONSE_MESSAGE = "the server did not respond; it may be down, or the upload too large";

/**
 * Sets a control to its stored values. A list whose options have changed keeps its default.
 * @param {HTMLInputElement|HTMLSelectElement} control
 * @param {string[]} values
 */
function restoreControl(control, values) {
  if (["checkbox", "radio"].includes(control.type)) {
    control.checked = values.includes(control.value);
  } else if (!control.options || [...control.options].some(({ value }) => value === values[0])) {
    control.value = values[0] ?? "";
  }
}

/**
 * A form with `data-upload`, whose requests run one at a time and report their progress.
 *
 * With `data-upload="on-change"`, the form is submitted as soon as a file is selected. Any other
 * form is restored after Back or a reload, and with `data-keep-state` also on a new visit after
 * its submission. On success, the browser opens the form's `data-next-url`, or else the URL in the
 * response's `next` key.
 *
 * An element with `data-preview-url` shows what that URL returns for the form's fields, and is
 * refreshed when the files or a control with `data-affects-preview` change.
 */
export class UploadForm {
  taskQueue = Promise.resolve();
  pendingTaskCount = 0;
  isSendingFiles = false;

  /** @param {HTMLFormElement} form */
  constructor(form) {
    this.form = form;
    this.errorAlert = form.querySelector(".upload-status .alert");
    this.progressBar = form.querySelector(".upload-status progress");
    this.preview = form.querySelector("[data-preview-url]");
    this.selections = Array.from(
      form.querySelectorAll(".file-selection"),
      (element) => new FileSelection(element, this),
    );
    if (form.dataset.upload === "on-change") {
      form.onchange = () => this.enqueueTask(() => this.sendForm().finally(() => form.reset()));
      return;
    }
    this.state = new FormState(form.getAttribute("action"));
    this.restoreFields();
    this.bindFormEvents();
    this.bindFileEvents();
    this.enqueueTask(async () => {
      for (const selection of this.selections) await selection.restoreFiles();
    });
  }

  /** Whether samples are selected. They are in the last selection; another holds references. */
  get hasFiles() {
    return Boolean(this.selections.at(-1)?.hasFiles);
  }

  get hasSamples() {
    const textareas = [...this.form.querySelectorAll("textarea")];
    return this.hasFiles || textareas.some(({ value }) => value.trim());
  }

  bindFormEvents() {
    const { form } = this;
    form.onsubmit = (event) => {
      event.preventDefault();
      this.submitForm();
    };
    form.onkeydown = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.submitForm();
    };
    form.oninput = () => this.saveFields();
    form.onchange = ({ target }) => {
      if ("affectsPreview" in target.dataset) this.enqueueTask(() => {});
    };
    form.querySelector("[data-add-text]")?.addEventListener("click", () => {
      this.addTextarea().focus();
    });
    form.querySelector("[data-clear]").onclick = () => this.enqueueTask(() => this.clearForm());
    window.onbeforeunload = (event) => {
      if (this.isSendingFiles) event.preventDefault();
    };
  }

  /** Accepts files that are pasted or dropped anywhere. The last selection is the default. */
  bindFileEvents() {
    const findSelection = (target) =>
      this.selections.find(({ element }) => element.contains(target)) ?? this.selections.at(-1);
    const highlightSelection = (highlighted) => {
      for (const { element } of this.selections) {
        element.classList.toggle("is-dragging", element === highlighted?.element);
      }
    };
    document.onpaste = ({ target, clipboardData: { files, types } }) => {
      const isTextPaste = types.includes("text/plain") && target.matches?.("textarea, input");
      if (isTextPaste || !files.length) return;
      findSelection(target).addFiles([...files].map((file) => ({ path: file.name, file })));
    };
    document.ondragover = (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      highlightSelection(findSelection(event.target));
    };
    document.ondragleave = () => highlightSelection(null);
    document.ondrop = (event) => {
      const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
      if (!items.length) return;
      event.preventDefault();
      highlightSelection(null);
      findSelection(event.target).addDroppedItems(items);
    };
  }

  /** Fills the controls. The fields of the preview stay hidden until it is rendered from them. */
  restoreFields() {
    const fields = this.state.loadFields();
    if (!fields) return;
    const texts = fields.getAll("texts");
    const hasTextareas = this.form.querySelector(".text-inputs");
    if (hasTextareas) for (let index = 1; index < texts.length; index++) this.addTextarea();
    const controlNames = new Set();
    for (const control of this.form.querySelectorAll("[name]")) {
      controlNames.add(control.name);
      if (control.name === "texts") control.value = texts.shift() ?? "";
      else restoreControl(control, fields.getAll(control.name));
    }
    for (const [name, value] of fields) {
      if (controlNames.has(name)) continue;
      const input = Object.assign(document.createElement("input"), { type: "hidden", name, value });
      this.preview?.append(input);
    }
    const changedOption = this.form.querySelector(CHANGED_OPTION_SELECTOR);
    if (changedOption) changedOption.closest("details").open = true;
  }

  saveFields() {
    if (!this.state.saveFields(new FormData(this.form))) {
      this.setError("these texts are too long to be restored after a reload; add them as files");
    }
  }

  async clearForm() {
    for (const selection of this.selections) await selection.removeAllFiles();
    for (const textarea of this.form.querySelectorAll("textarea + textarea")) textarea.remove();
    this.form.reset();
  }

  /** @returns {HTMLTextAreaElement} A new, empty text area after the others. */
  addTextarea() {
    const container = this.form.querySelector(".text-inputs");
    const textarea = container.firstElementChild.cloneNode();
    textarea.value = "";
    textarea.rows = ADDED_TEXTAREA_ROW_COUNT;
    return container.appendChild(textarea);
  }

  /**
   * Runs `task` after the earlier ones, shows its error, and then updates the state and preview.
   * @param {() => (void|Promise<void>)} task
   */
  enqueueTask(task) {
    const showError = (error) => this.setError(error.message);
    this.setError("");
    this.updatePendingTaskCount(+1);
    this.taskQueue = this.taskQueue
      .then(task)
      .catch(showError)
      .then(async () => {
        if (!this.state || this.form.inert) return;
        this.saveFields();
        if (this.hasSamples) this.form.closest("details")?.setAttribute("open", "");
        if (this.preview && this.pendingTaskCount === 1) await this.refreshPreview();
      })
      .catch(showError)
      .finally(() => this.updatePendingTaskCount(-1));
  }

  /** @param {number} change */
  updatePendingTaskCount(change) {
    this.pendingTaskCount += change;
    const isBusy = this.pendingTaskCount > 0;
    this.form.ariaBusy = String(isBusy);
    this.progressBar.hidden = !isBusy;
    if (!isBusy) this.form.inert = false;
  }

  async refreshPreview() {
    const { previewUrl } = this.preview.dataset;
    const fields = new FormData(this.form);
    const hasReferences = this.selections[0].hasFiles;
    const html = hasReferences ? await this.sendRequest("POST", previewUrl, fields) : "";
    // A control that changed during the request has queued another refresh, which must see it.
    if (this.pendingTaskCount > 1) return;
    const focusedId = this.preview.contains(document.activeElement) && document.activeElement.id;
    this.preview.innerHTML = html;
    if (focusedId) document.getElementById(focusedId)?.focus();
    this.saveFields();
  }

  submitForm() {
    // The user has not yet seen the preview of what would be submitted.
    if (this.preview && this.pendingTaskCount) return;
    this.form.inert = true;
    this.enqueueTask(async () => {
      this.state.saveFields(new FormData(this.form)); // An upload may have just ended.
      try {
        // An upload that was still running has failed, so the form lacks some of its files.
        if (this.errorAlert.hidden) await this.sendForm();
      } catch (error) {
        this.form.inert = false;
        throw error;
      }
    });
  }

  /** Sends the form without its blank texts, and opens the next page. */
  async sendForm() {
    const body = new FormData(this.form);
    const texts = body.getAll("texts").filter((text) => text.trim());
    if (!this.hasSamples && !body.has("files")) throw new Error("there are no samples to send yet");
    body.delete("texts");
    for (const text of texts) body.append("texts", text);
    const response = await this.sendRequest("POST", this.form.getAttribute("action"), body);
    if (!("keepState" in this.form.dataset)) this.state?.releaseState();
    location.assign(this.form.dataset.nextUrl ?? JSON.parse(response).next);
  }

  /**
   * Sends a request with XMLHttpRequest, which, unlike `fetch`, reports upload progress.
   * @param {string} method
   * @param {string} url
   * @param {FormData} [body]
   * @returns {Promise<string>} The response's body. It is rejected with the server's message.
   */
  async sendRequest(method, url, body) {
    const request = new XMLHttpRequest();
    request.open(method, url);
    request.upload.onprogress = ({ loaded, total }) => {
      // Without a value, the bar is indeterminate while the server processes the request.
      if (loaded < total) this.progressBar.value = loaded / total;
      else this.progressBar.removeAttribute("value");
    };
    this.isSendingFiles = Boolean(body?.has("files"));
    await new Promise((resolve) => {
      request.onloadend = resolve;
      request.send(body);
    });
    this.isSendingFiles = false;
    const { status, responseText } = request;
    if (!status) throw new Error(NO_RESPONSE_MESSAGE);
    if (status < 300) return responseText;
    const isJson = request.getResponseHeader("content-type") === "application/json";
    throw new Error(isJson ? JSON.parse(responseText).error : `the server answered ${status}`);
  }

  /** @param {string} message The error to show, unchanged. An empty string hides the alert. */
  setError(message) {
    this.errorAlert.lastElementChild.textContent = message;
    this.errorAlert.hidden = !message;
  }
}

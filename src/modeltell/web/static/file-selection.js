/**
 * @file A form's selected files. They are uploaded at once to a draft on the server, and the form
 * holds only the draft's ID, so a reload or a failed submission does not lose them.
 */

import { createRandomId } from "./form-state.js";

/**
 * @typedef {object} SelectedFile
 * @property {string} path The relative path under which the file is uploaded.
 * @property {File} file
 */

/** Matches dot files, Microsoft Office lock files and macOS archive metadata. */
const HIDDEN_PATH_PATTERN = /(^|\/)(\.|~\$|__MACOSX\/)/;

/**
 * Yields the dropped file, or all files under the dropped directory.
 * @param {FileSystemEntry} entry
 * @returns {AsyncGenerator<SelectedFile>}
 */
async function* walkFileSystemEntry(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    yield { path: entry.fullPath.slice(1), file };
    return;
  }
  const reader = entry.createReader();
  // readEntries returns the children in batches, and then an empty array.
  while (true) {
    const children = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!children.length) return;
    for (const child of children) yield* walkFileSystemEntry(child);
  }
}

/**
 * Collects the files of a drop event, including those in directories.
 * @param {DataTransferItem[]} items
 * @returns {Promise<SelectedFile[]>}
 */
async function readDroppedFiles(items) {
  // The items are valid only until the first await.
  const snapshots = items.map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const files = [];
  for (const [entry, file] of snapshots) {
    if (entry) {
      for await (const selectedFile of walkFileSystemEntry(entry)) files.push(selectedFile);
    } else {
      files.push({ path: file.name, file });
    }
  }
  return files;
}

/** The drop zone, the file pickers and the list of files in one `.file-selection` element. */
export class FileSelection {
  /**
   * @param {HTMLElement} element
   * @param {import("./upload-form.js").UploadForm} uploadForm The form that sends the requests.
   */
  constructor(element, uploadForm) {
    this.element = element;
    this.uploadForm = uploadForm;
    this.draftInput = element.querySelector("input[type=hidden]");
    this.fileList = element.querySelector(".selected-files");
    for (const input of element.querySelectorAll("input[type=file]")) {
      input.onchange = () => {
        this.addFiles(
          [...input.files].map((file) => ({ path: file.webkitRelativePath || file.name, file })),
        );
        input.value = ""; // Selecting the same file again must fire another change event.
      };
    }
    this.fileList.onclick = ({ target }) => {
      const group = target.closest("button")?.dataset.group;
      if (group === undefined) return;
      uploadForm.enqueueTask(() => this.updateDraft("DELETE", `?${new URLSearchParams({ group })}`));
    };
  }

  get hasFiles() {
    return Boolean(this.draftInput.value);
  }

  /** @param {SelectedFile[]|Promise<SelectedFile[]>} files */
  addFiles(files) {
    this.uploadForm.enqueueTask(async () => {
      const visibleFiles = (await files).filter(({ path }) => !HIDDEN_PATH_PATTERN.test(path));
      visibleFiles.sort((left, right) => (left.path < right.path ? -1 : 1));
      const body = new FormData();
      for (const { path, file } of visibleFiles) body.append("files", file, path);
      if (visibleFiles.length) await this.updateDraft("POST", "", body);
    });
  }

  /** @param {DataTransferItem[]} items */
  addDroppedItems(items) {
    this.addFiles(readDroppedFiles(items));
  }

  /** Lists the files of the draft whose ID has been restored into the form. */
  async restoreFiles() {
    if (!this.hasFiles) return;
    await this.updateDraft("GET");
    if (!this.hasFiles) {
      this.uploadForm.setError("the selected files are no longer on the server; select them again");
    }
  }

  async removeAllFiles() {
    if (this.hasFiles) await this.updateDraft("DELETE");
  }

  /**
   * Sends a request to the draft, and shows the list of files in the response.
   * @param {string} method
   * @param {string} query
   * @param {FormData} [body]
   */
  async updateDraft(method, query = "", body = undefined) {
    const draftId = this.draftInput.value || createRandomId();
    const url = `/drafts/${draftId}${query}`;
    this.fileList.innerHTML = await this.uploadForm.sendRequest(method, url, body);
    this.draftInput.value = this.fileList.firstElementChild ? draftId : "";
  }
}

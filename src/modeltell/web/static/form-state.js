/**
 * @file Keeps a form's fields in session storage, which the browser deletes with the tab.
 *
 * Each history entry has its own key, so Back and reload restore what that entry showed. A new
 * visit continues the latest state of the same form, until that state is released.
 */

const STATE_KEY_PREFIX = "form:";
const RANDOM_ID_BYTES = 16;

const storage = getStorage();

/** @returns {Storage} Session storage, or a null object if the browser blocks it. */
function getStorage() {
  try {
    return window.sessionStorage;
  } catch {
    return { getItem: () => null, setItem() {}, removeItem() {} };
  }
}

/** @returns {string} Hexadecimal digits. `crypto.randomUUID` is unavailable over plain HTTP. */
export function createRandomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(RANDOM_ID_BYTES));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export class FormState {
  /** @param {string} formName Distinguishes the forms of different pages. */
  constructor(formName) {
    this.latestKeyName = `latest:${formName}`;
    this.key =
      history.state?.formKey ??
      storage.getItem(this.latestKeyName) ??
      STATE_KEY_PREFIX + createRandomId();
    history.replaceState({ formKey: this.key }, "");
  }

  /** @returns {FormData|null} The stored fields, if there are any. */
  loadFields() {
    const entries = JSON.parse(storage.getItem(this.key));
    if (!entries) return null;
    const fields = new FormData();
    for (const [name, value] of entries) fields.append(name, value);
    return fields;
  }

  /**
   * Stores the fields. If the storage is full, the states of other history entries are evicted.
   * @param {FormData} fields
   * @returns {boolean} Whether the fields fit.
   */
  saveFields(fields) {
    const otherKeys = Object.keys(storage).filter(
      (key) => key.startsWith(STATE_KEY_PREFIX) && key !== this.key,
    );
    while (true) {
      try {
        storage.setItem(this.latestKeyName, this.key);
        storage.setItem(this.key, JSON.stringify([...fields]));
        return true;
      } catch {
        if (!otherKeys.length) return false;
        storage.removeItem(otherKeys.pop());
      }
    }
  }

  /** Makes the next visit start with an empty form. Back still restores this one. */
  releaseState() {
    storage.removeItem(this.latestKeyName);
  }
}

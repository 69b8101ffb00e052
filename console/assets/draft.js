// The rule document and the edit of it that is under way. Both outlast a reload of the page.

import { request } from './api.js';
import { merge } from './diff.js';
import { t } from './i18n.js';
import { redraw } from './state.js';
import { session } from './storage.js';

const checkAfter = 400;
const undoDepth = 20;

export const draft = {
  base: null, // { text, etag, crlf, readOnly }: the document that the edit started from
  text: '',
  undo: [], // { before, after }: the texts around each edit applied from this tab
  ...session.get('draft'),
  newer: null, // the source's document, if it has changed in the same lines as the edit
  faults: [],
  checked: null, // the text that faults belong to
  error: null,
};

export const changed = () => draft.base !== null && draft.text !== draft.base.text;

function store() {
  session.set('draft', { base: draft.base, text: draft.text, undo: draft.undo });
  redraw();
}

let typing;

export function setText(text) {
  draft.text = text;
  clearTimeout(typing);
  typing = setTimeout(() => check().catch(() => {}), checkAfter); // reviewing checks again, and reports why it cannot
  store();
}

export async function check() {
  const { text } = draft;
  const { faults } = await (await request('check', { method: 'POST', body: text })).json();
  if (text === draft.text) Object.assign(draft, { faults, checked: text });
  redraw();
  return faults;
}

async function read() {
  const response = await request('rules');
  const bytes = await response.arrayBuffer();
  let text;
  try {
    text = new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new Error(t('The rule document is not in UTF-8. Save it so to edit it here.'));
  }
  // A textarea knows only one line ending, so the document's own is put back on saving.
  return { text: text.replace(/\r\n?/g, '\n'), crlf: text.includes('\r\n'), etag: response.headers.get('ETag'), readOnly: response.headers.get('Allow') === 'GET' };
}

// load reads the source, and carries the edit over to it if the two do not clash.
export async function load() {
  try {
    const latest = await read();
    const { text, clashed } = changed() ? merge(draft.base.text, draft.text, latest.text) : latest;
    if (clashed) draft.newer = latest;
    else rebase(latest, text);
    draft.error = null;
  } catch (error) {
    draft.error = error;
  }
  redraw();
}

// rebase makes text an edit of the given document.
export function rebase(base, text) {
  Object.assign(draft, { base, newer: null });
  setText(text);
}

// keepMine settles a clash for the edit, and takes the newer document's other changes.
export function keepMine() {
  rebase(draft.newer, merge(draft.base.text, draft.text, draft.newer.text).text);
}

// save applies text, if the source still holds base.
export async function save(base, text, undoing) {
  const body = base.crlf ? text.replaceAll('\n', '\r\n') : text;
  const response = await request('rules', { method: 'PUT', body, headers: { 'If-Match': base.etag } });
  draft.undo = undoing ? draft.undo.slice(0, -1) : [...draft.undo, { before: base.text, after: text }].slice(-undoDepth);
  rebase({ ...base, text, etag: response.headers.get('ETag') }, text);
}

// undone is the document without the last edit made here, but with what others have done since in other lines.
export function undone() {
  const { before, after } = draft.undo.at(-1);
  return merge(after, before, draft.base.text).text;
}

// A table that sorts and pages, and keeps its rows still under the pointer or the focus.

import { byId, h } from './dom.js';
import { count } from './format.js';
import { t } from './i18n.js';
import { icon } from './icons.js';
import { redraw } from './state.js';

// However many rows there are, only this many are drawn.
const pageSize = 50;

const collator = new Intl.Collator(undefined, { numeric: true });

// createTable makes a table whose rows are told apart by key(row). A column is
// { id, label, cell(row), by(row), numeric }. One with `natural` keeps the order given.
export function createTable(id, key, onturn) {
  let sort = { id: null, reversed: false };
  let page = 0;
  let shown = [];

  function change(apply) {
    apply();
    shown = [];
    redraw();
    if (onturn) queueMicrotask(onturn);
  }

  function sorted(rows, columns) {
    const column = columns.find((c) => c.id === sort.id);
    const compare = column?.numeric ? (a, b) => (column.by(b) ?? 0) - (column.by(a) ?? 0) : (a, b) => collator.compare(column.by(a), column.by(b));
    const ordered = column?.by ? rows.toSorted(compare) : rows;
    return sort.reversed ? ordered.toReversed() : ordered;
  }

  // Rows are held only while somebody is about to choose one. A pointer that was
  // left lying on the table must not keep a failing resource out of sight.
  let touched = -Infinity;
  const touch = () => (touched = performance.now());
  const held = () => performance.now() - touched < 4000 || byId(id)?.querySelector('tbody :focus-visible');

  function visible(rows, columns) {
    const byKey = new Map(rows.map((row) => [key(row), row]));
    page = Math.min(page, Math.max(Math.ceil(rows.length / pageSize) - 1, 0));
    const next = sorted(rows, columns).slice(page * pageSize, (page + 1) * pageSize).map(key);
    if (!held() || shown.length !== next.length || !shown.every((k) => byKey.has(k))) shown = next;
    return shown.map((k) => byKey.get(k));
  }

  function heading(column) {
    const active = sort.id ? sort.id === column.id : column.natural;
    const descending = Boolean(column.numeric || column.natural) !== sort.reversed;
    const onclick = () => change(() => ([sort, page] = [{ id: column.id, reversed: active && !sort.reversed }, 0]));
    const label = column.by || column.natural ? h('button', { onclick }, column.label, active && icon(descending ? 'down' : 'up')) : column.label;
    return h('th', { scope: 'col', class: classOf(column), 'aria-sort': active && (descending ? 'descending' : 'ascending') }, label);
  }

  function pager(total) {
    const turn = (by, symbol, label) => {
      const disabled = page + by < 0 || (page + by) * pageSize >= total;
      return h('button', { 'aria-label': label, disabled, onclick: () => change(() => (page += by)) }, icon(symbol));
    };
    const range = { from: count(page * pageSize + 1), to: count(Math.min((page + 1) * pageSize, total)), n: count(total) };
    return h('div.pager', h('span.muted', t('{from}–{to} of {n}', range)), turn(-1, 'left', t('Previous page')), turn(1, 'right', t('Next page')));
  }

  return {
    keys: () => shown,
    restart: () => change(() => (page = 0)),
    // view returns the table and, if it has more than a page, the pager.
    view(rows, columns) {
      const body = visible(rows, columns).map((row) =>
        h('tr', { class: row.tone }, columns.map((column) => h('td', { class: classOf(column), 'data-label': column.label }, column.cell(row)))),
      );
      const table = h('table.list', { id }, h('thead', h('tr', columns.map(heading))), h('tbody', { onkeydown, onpointermove: touch }, body));
      return { table, pager: rows.length > pageSize && pager(rows.length) };
    },
  };
}

const classOf = (column) => `col-${column.id}${column.numeric ? ' numeric' : ''}`;

function onkeydown(event) {
  const row = event.target.closest('tr');
  const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
  if (!next) return;
  next.querySelector('a').focus();
  event.preventDefault();
}

// The overview's table of resources.

import { get } from './api.js';
import { sparkline } from './chart.js';
import { latencyColumns, reasonColumn, stateColumn, trafficColumns } from './columns.js';
import { h } from './dom.js';
import { t } from './i18n.js';
import { card, matcher, rowTags, search } from './parts.js';
import { href, redraw, state } from './state.js';
import { createTable } from './table.js';
import { healthLook, troubled } from './words.js';

const trendLife = 5000; // history gains a point this often
const maxQuery = 3000; // well within the URL that any proxy takes

const table = createTable('resource-table', (row) => row.name, refreshTrends);
let query = '';
let trends = new Map();

const trendKey = (name) => `${state.route.instance}\n${name}`;

export function resourceTable() {
  const matches = matcher(query);
  const rows = state.frame.rows
    .filter((row) => !query || matches(`${row.name} ${healthLook(row.health).label}`))
    .map((row) => ({ ...row, tone: troubled(row) && healthLook(row.health).tone }));
  const { table: list, pager } = table.view(rows, [
    stateColumn(),
    { id: 'name', label: t('Resource'), by: (row) => row.name, cell: (row) => [h('a', { href: href('resource', { name: row.name }) }, row.name), rowTags(row)] },
    ...trafficColumns(),
    reasonColumn(),
    ...latencyColumns(),
    { id: 'trend', label: t('Trend'), cell: (row) => sparkline(trends.get(trendKey(row.name))?.calls, trends.get(trendKey(row.name))?.troubled) },
  ]);
  const box = search('search', t('Search by name or state'), query, (next) => {
    query = next;
    table.restart();
  });
  const empty = state.frame.rows.length > 0 ? t('No resource matches.') : t('No resources yet. Each appears here with its first call.');
  return card('resources', t('Resources'), [box, pager], rows.length > 0 ? list : h('p.empty', empty));
}

// refreshTrends fetches sparklines, for the rows on show only.
export function refreshTrends() {
  redraw();
  queueMicrotask(() => {
    const names = table.keys();
    trends = new Map(names.map((name) => [trendKey(name), trends.get(trendKey(name)) ?? { asked: -Infinity }]));
    const due = names.filter((name) => performance.now() - trends.get(trendKey(name)).asked > trendLife);
    for (const batch of batches(due)) fetchTrends(batch);
  });
}

async function fetchTrends(names) {
  const entries = names.map((name) => Object.assign(trends.get(trendKey(name)), { asked: performance.now() }));
  const replies = await get('trends', { name: names, instance: state.route.instance }).catch(() => []); // the stream reports an outage
  replies.forEach(({ calls, troubled }, i) => Object.assign(entries[i], { calls, troubled }));
  redraw();
}

function batches(names) {
  let length = 0;
  return Map.groupBy(names.filter(Boolean), (name) => Math.floor((length += encodeURIComponent(name).length) / maxQuery)).values();
}

// The columns that tables of resources and of instances share.

import { h } from './dom.js';
import { count, latency, none, number } from './format.js';
import { t } from './i18n.js';
import { failureShare, health, perSecond, reasons, refusedShare, shareCell } from './parts.js';

const orNone = (value, format) => (value ? format(value) : h('span.muted', none));

export const stateColumn = () => ({ id: 'state', label: t('State'), natural: true, cell: health });

export const trafficColumns = () => [
  { id: 'rate', label: t('Calls/s'), numeric: true, by: (row) => row.rate, cell: (row) => orNone(row.rate, number) },
  { id: 'failures', label: t('Failures'), numeric: true, by: failureShare, cell: (row) => shareCell(failureShare(row), 'bad') },
  { id: 'refused', label: t('Refused'), numeric: true, by: refusedShare, cell: (row) => shareCell(refusedShare(row), 'warn') },
];

export const reasonColumn = () => ({
  id: 'reasons',
  label: t('Refused by'),
  cell: (row) => [...reasons(row.refused, perSecond), row.would_refuse && t('dry run would refuse {rate}', { rate: perSecond(row.would_refuse) })].map((text) => text && h('div', text)),
});

export const latencyColumns = () => [
  { id: 'p50', label: 'p50', numeric: true, by: (row) => row.p50_ns, cell: (row) => orNone(row.p50_ns, latency) },
  { id: 'p99', label: 'p99', numeric: true, by: (row) => row.p99_ns, cell: (row) => orNone(row.p99_ns, latency) },
  { id: 'flight', label: t('In flight'), numeric: true, by: (row) => row.in_flight, cell: (row) => orNone(row.in_flight, count) },
];

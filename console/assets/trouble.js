// Says in words what trouble, drills and incident records the API gives.

import { between, count, dayAndClock, percent, span } from './format.js';
import { t } from './i18n.js';
import { clauses, reasonName } from './words.js';

export function troubleLook({ kind }) {
  const [tone, symbol, label] = {
    timing_out: ['bad', 'warning', t('Timing out')],
    refusing: ['warn', 'barred', t('Refusing')],
  }[kind] ?? ['bad', 'warning', t('Failing')];
  return { tone, symbol, label };
}

export function troubleWords({ calls, failures, refusals, reason, error, drill }) {
  return clauses(
    drill && t('during a drill'),
    failures && t('{n} of {all} calls failed', { n: count(failures), all: count(calls) }),
    refusals && t('{n} of {all} calls were refused', { n: count(refusals), all: count(calls) }),
    reason && reasonName(reason),
    error && t('most common error: {error}', { error }),
  );
}

export const drillWords = ({ action, share, delay_ns: delay }) =>
  action === 'drill_delay' ? t('{share} of calls are delayed by {time}', { share: percent(share), time: delay % 1e9 && delay > 1e9 ? t('{n} s', { n: delay / 1e9 }) : span(delay) }) : t('{share} of calls are made to fail', { share: percent(share) });

// troubleEventLook is eventLook for these kinds of event, and undefined for others.
export function troubleEventLook({ kind, trouble, drill, message: text }) {
  if (trouble?.ended) {
    const lasted = t('{label} for {time}', { label: troubleLook(trouble).label, time: between(trouble.since, trouble.ended) });
    return { tone: 'good', symbol: 'check', label: t('Trouble ended'), glyph: '✓', text: clauses(lasted, troubleWords(trouble)) };
  }
  if (trouble) return { ...troubleLook(trouble), glyph: '▲', text: troubleWords(trouble) };
  const look = { tone: 'manual', symbol: 'pulse', glyph: '◆' };
  if (drill?.action === 'end_drill') return { ...look, label: t('Drill ended'), text: drill.reason === 'expired' ? t('the drill expired') : drill.reason };
  if (drill) return { ...look, label: t('Drill'), text: clauses(drillWords(drill), drill.reason, t('until {time}', { time: dayAndClock(drill.until) })) };
  return {
    trouble: { tone: 'warn', symbol: 'info', label: t('More resources'), glyph: '▲', text },
    incident: { tone: 'accent', symbol: 'file', label: t('Recorded'), glyph: '■', text },
    incident_failed: { tone: 'bad', symbol: 'file', label: t('Not recorded'), glyph: '■', text },
  }[kind];
}

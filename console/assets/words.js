// Says in plain words what the API gives as figures.

import { dayAndClock, latency, percent, span } from './format.js';
import { t } from './i18n.js';
import { changeReason, overloadCause } from './shedding.js';
import { troubleEventLook } from './trouble.js';

export function healthLook(health) {
  const [tone, symbol, label] = {
    open: ['bad', 'stop', t('Open')],
    forced_open: ['bad', 'lock', t('Forced open')],
    half_open: ['warn', 'half', t('Half-open')],
    failing: ['bad', 'warning', t('Failing')],
    refusing: ['warn', 'barred', t('Refusing')],
    forced_closed: ['manual', 'lock', t('Forced closed')],
    ok: ['good', 'check', t('OK')],
    closed: ['good', 'check', t('Closed')],
    idle: ['quiet', 'idle', t('Idle')],
  }[health];
  return { tone, symbol, label };
}

export const troubled = (row) => row.health !== 'ok' && row.health !== 'idle';

export const reasonName = (reason) =>
  ({
    open: t('breaker'),
    throttled: t('throttle'),
    rate_limited: t('rate limit'),
    bulkhead_full: t('bulkhead'),
    overloaded: t('overload'),
    denied: t('caller denied'),
  })[reason] ?? reason;

// because words the cause of a breaker's status or transition.
function because({ cause, counts, window_ns: window }) {
  const figures = { n: counts.failures, slow: counts.slow, all: counts.calls, window: span(window) };
  switch (cause) {
    case 'failure_ratio':
    case 'failure_count':
      return window ? t('{n} of {all} calls failed in {window}', figures) : t('{n} of the last {all} calls failed', figures);
    case 'slow_ratio':
      return window ? t('{slow} of {all} calls were slow in {window}', figures) : t('{slow} of the last {all} calls were slow', figures);
    case 'consecutive_failures':
      return t('too many calls failed in a row');
    case 'wait_over':
      return t('the wait is over, and probes may run');
    case 'probes_passed':
      return t('the probes showed recovery');
    case 'probes_failed':
      if (counts.calls === 1) return counts.failures ? t('the probe failed') : t('the probe was slow');
      return counts.slow > counts.failures ? t('{slow} of {all} probes were slow', figures) : t('{n} of {all} probes failed', figures);
    case 'undecided':
      return t('too few probes answered in time');
    case 'reset':
      return t('reset by an operator');
    default:
      return cause;
  }
}

export const clauses = (...parts) => parts.filter(Boolean).join(t('; '));

const labelled = (label, text) => t('{label}: {text}', { label, text });

export function breakerWords(status) {
  const { state, counts, needed, probe_in_ns: wait } = status;
  const { label } = healthLook(state);
  if (state === 'open') {
    const next = status.probe_available ? t('the next call is a probe') : t('next probe in {wait}', { wait: span(Math.ceil((wait ?? 0) / 1e9) * 1e9) });
    return labelled(label, clauses(because(status), next));
  }
  if (state === 'half_open') {
    return labelled(label, t('{n} of {all} probes have answered, {running} running', { n: counts.calls, all: needed, running: status.probes_running ?? 0 }));
  }
  return labelled(
    label,
    clauses(
      because({ ...status, cause: 'failure_ratio' }),
      counts.slow > 0 && t('{n} were slow', { n: counts.slow }),
      counts.calls < needed && t('too few to judge, as it takes {n}', { n: needed }),
      status.ramp_share > 0 && t('ramping up, at {share} of calls', { share: percent(status.ramp_share) }),
    ),
  );
}

// failureWords says how a resource's latest calls failed.
export function failureWords({ commonest, share, timeout_share: timeouts = 0 }) {
  if (timeouts > 0.99) return t('the calls time out');
  return clauses(timeouts > 0 && t('{share} of failures are timeouts', { share: percent(timeouts) }), t('most common error ({share}): {error}', { share: percent(share), error: commonest }));
}

function overrideLook({ action, until, reason }) {
  const look = {
    force_open: healthLook('forced_open'),
    force_closed: healthLook('forced_closed'),
    release: { tone: 'manual', symbol: 'unlock', label: t('Released') },
    reset: { tone: 'manual', symbol: 'undo', label: t('Reset') },
  }[action];
  const expired = action === 'release' && reason === 'expired';
  return { ...look, glyph: '◆', text: expired ? t('the override expired') : clauses(reason, until && t('until {time}', { time: dayAndClock(until) })) };
}

// eventLook gives an event's icon, name and words, and its glyph on a chart.
export function eventLook(event) {
  const { breaker, overload, override, message: text } = event;
  if (breaker) {
    const lasts = breaker.open_for_ns && t('open for {wait}', { wait: span(breaker.open_for_ns) });
    const rounds = event.repeats > 0 && t('{n} rounds of probes have failed since {time}', { n: event.repeats + 1, time: dayAndClock(event.since) });
    return { ...healthLook(breaker.to), glyph: { open: '✕', half_open: '◐', closed: '✓' }[breaker.to], text: clauses(because(breaker), lasts, rounds) };
  }
  if (override) return overrideLook(override);
  if (event.replica) return { ...replicaLook(event.replica.state), text: event.replica.address };
  const trouble = troubleEventLook(event);
  if (trouble) return trouble;
  if (overload?.warning) return { tone: 'warn', symbol: 'info', label: t('Overload warning'), text: changeReason(overload) };
  if (overload?.state === 'shedding') return { tone: 'warn', symbol: 'warning', label: t('Shedding'), text: clauses(overloadCause(overload.cause), changeReason(overload)) };
  if (overload?.remaining) return { tone: 'warn', symbol: 'info', label: t('Shedding eased'), text: clauses(changeReason(overload), ...overload.remaining.map((cause) => t('still: {cause}', { cause: overloadCause(cause) }))) };
  if (overload) return { tone: 'good', symbol: 'check', label: t('Shedding ended'), text: changeReason(overload) };
  const [tone, symbol, label] = {
    rules_applied: ['accent', 'file', t('Rules applied')],
    rules_rejected: ['bad', 'file', t('Rules rejected')],
    instance_silent: ['bad', 'stop', t('Went silent')],
    instance_stopped: ['quiet', 'idle', t('Stopped')],
    instance_back: ['good', 'check', t('Reporting again')],
    panic: ['bad', 'warning', t('Panic')],
    overflow: ['warn', 'warning', t('Too many names')],
  }[event.kind] ?? ['quiet', 'info', event.kind];
  return { tone, symbol, label, text, glyph: '■' };
}

export function outlierWords({ measure, value, median }) {
  const shares = { value: percent(value), median: percent(median) };
  const times = { name: measure.replace('_ns', ''), value: latency(value), median: latency(median) };
  return (
    {
      open: t('breaker open here, closed on most'),
      failures: t('{value} fail, against a median of {median}', shares),
      refusals: t('{value} refused, against a median of {median}', shares),
    }[measure] ?? t('{name} is {value}, against a median of {median}', times)
  );
}

export function replicaLook(state) {
  const [tone, symbol, label] = {
    healthy: ['good', 'check', t('Healthy')],
    silent: ['bad', 'warning', t('Not answering')],
    ejected: ['bad', 'stop', t('Ejected')],
    returning: ['warn', 'info', t('Returning')],
    absent: ['quiet', 'barred', t('Absent')],
  }[state] ?? ['quiet', 'info', state];
  return { tone, symbol, label };
}

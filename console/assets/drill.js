// Starts and ends drills, and shows those under way on every page.

import { send } from './api.js';
import { ask, field, reasonField, toast } from './dialog.js';
import { h } from './dom.js';
import { between, count, span } from './format.js';
import { t } from './i18n.js';
import { icon } from './icons.js';
import { notice } from './parts.js';
import { asWriter } from './signin.js';
import { state } from './state.js';
import { drillWords } from './trouble.js';

const minutes = [1, 5, 15, 60];
const usualMinutes = 5;
const noticesShown = 3;

export const drillButton = (resource) => h('button', { id: 'drill', onclick: () => asWriter(() => begin(resource)) }, icon('pulse'), t('Drill'));

const numberInput = (name, value, max) => h('input', { name, value, type: 'number', min: 0.001, max, step: 'any', required: true });

function begin(resource) {
  const delay = numberInput('delay', 2, 3600);
  const delayField = field(t('Delay, in seconds'), delay);
  const onchange = (event) => (delayField.hidden = delay.disabled = event.target.value !== 'drill_delay');
  ask({
    title: t('{label}: {text}', { label: t('Drill'), text: resource }),
    body: [
      h('p.muted', t('Real calls are harmed. Timeouts, retries, breakers and fallbacks act as in an outage.')),
      state.frame.fleet && notice('accent', t('This applies to every instance.')),
      field(t('What happens'), h('select', { name: 'action', onchange }, h('option', { value: 'drill_delay' }, t('Calls are delayed')), h('option', { value: 'drill_fail' }, t('Calls fail')))),
      delayField,
      field(t('Share of calls, in percent'), numberInput('share', 10, 100)),
      reasonField(true),
      field(t('Lasts'), h('select', { name: 'for' }, minutes.map((n) => h('option', { value: `${n}m`, selected: n === usualMinutes }, span(n * 60e9))))),
    ],
    confirm: t('Start the drill'),
    tone: 'bad',
    async submit(values) {
      const drill = { ...values, resource, share: values.share / 100, delay: values.delay && `${Number(values.delay)}s` };
      const reply = await (await send('POST', 'overrides', drill)).json();
      if (reply.dry_run) toast(t('Done, but it affects no call: the resource’s rules are off or in a dry run.'), 'warn');
      else toast(t('Done.'));
    },
  });
}

// Ending one asks nothing, since it may be urgent. If the fleet's store is away,
// this instance at least is freed.
async function end(resource) {
  const request = { resource, action: 'end_drill' };
  try {
    const reply = await (await send('POST', 'overrides', request)).json();
    toast(reply.nothing_to_end ? t('No drill was running.') : t('Done.'));
  } catch (error) {
    if (error.status === 502) await send('POST', 'overrides', { ...request, local: true }).catch(() => {});
    toast(error.message, 'bad');
  }
}

export function drillNotices({ rows, time }) {
  const drilled = rows.filter((row) => row.drill);
  const here = (row) => Number(row.name === state.route.name);
  const shown = drilled.toSorted((a, b) => here(b) - here(a) || a.name.localeCompare(b.name)).slice(0, noticesShown);
  return [
    shown.map(({ name, drill, dry_run: dry, disabled }) =>
      notice(
        'manual',
        t('Drill on {resource}: {what}', { resource: name, what: drillWords(drill) }),
        [drill.reason, t('ends in {time}', { time: between(time, drill.until) }), (dry || disabled) && t('it affects no call, as the rules are off or in a dry run')].filter(Boolean).join(' · '),
        h('button.end-drill', { onclick: () => asWriter(() => end(name)) }, t('End the drill')),
      ),
    ),
    drilled.length > shown.length && notice('manual', t('More drills: {n}', { n: count(drilled.length - shown.length) })),
  ];
}

// Force open, force closed, release and reset.

import { send } from './api.js';
import { ask, field, reasonField, toast } from './dialog.js';
import { h } from './dom.js';
import { span } from './format.js';
import { t } from './i18n.js';
import { icon } from './icons.js';
import { notice } from './parts.js';
import { asWriter } from './signin.js';
import { state } from './state.js';

const minutes = [5, 15, 60, 240, 1440];
const usualMinutes = 15;

const looks = () => ({
  force_open: { label: t('Force open'), symbol: 'stop', tone: 'bad', forces: true, effect: t('Every call is refused, and fallbacks run.') },
  force_closed: { label: t('Force closed'), symbol: 'lock', forces: true, effect: t('Calls pass the breakers however many fail. Other rules still apply.') },
  release: { label: t('Release'), symbol: 'unlock', effect: t('The override ends, and the breakers decide again.') },
  reset: { label: t('Reset'), symbol: 'undo', effect: t('Any override ends. The breakers close and forget the failures that they have seen.') },
});

export function overrideButton(resource, action) {
  const { label, symbol, tone } = looks()[action];
  return h('button', { id: action, class: tone, onclick: () => asWriter(() => confirm(resource, action)) }, icon(symbol), label);
}

function confirm(resource, action) {
  const { label, tone, forces, effect } = looks()[action];
  const { fleet } = state.frame;
  const expiry = h(
    'select',
    { name: 'for' },
    minutes.map((n) => h('option', { value: `${n}m`, selected: n === usualMinutes }, span(n * 60e9))),
    h('option', { value: '' }, t('Until it is released')),
  );
  const localOnly = h('label.check', { id: 'local-only' }, h('input', { type: 'checkbox', name: 'local' }), t('Apply it only to the instance that serves this page'));
  ask({
    title: t('{label}: {text}', { label, text: resource }),
    body: [
      h('p.muted', effect),
      fleet && notice('accent', t('This applies to every instance.')),
      reasonField(forces),
      forces && field(t('Lasts'), expiry),
    ],
    remedy: (error) => error.status === 502 && !fleet.only && localOnly,
    confirm: label,
    tone,
    async submit(values) {
      const reply = await (await send('POST', 'overrides', { ...values, resource, action, local: 'local' in values })).json();
      if (reply.dry_run && action === 'force_open') toast(t('Done, but it refuses nothing: the resource’s rules are off or in a dry run.'), 'warn');
      else toast(reply.nothing_to_end ? t('There was nothing to release.') : t('Done.'));
    },
  });
}

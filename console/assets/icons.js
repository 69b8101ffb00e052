// Icons on a 16-unit grid. Every state has a shape of its own, beside its colour and its name.

import { h } from './dom.js';

const ring = 'M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5z';

const paths = {
  check: `${ring}M5.4 8.2l1.8 1.8 3.4-3.8`,
  stop: 'M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM5.9 5.9l4.2 4.2M10.1 5.9l-4.2 4.2',
  half: `${ring}M8 4.5v7a3.5 3.5 0 0 0 0-7zM9.5 6v4`,
  warning: 'M8 2.2l6.4 11.3H1.6zM8 6.6v3M8 11.6v.01',
  barred: `${ring}M5 8h6`,
  idle: 'M3.5 8h.01M8 8h.01M12.5 8h.01',
  info: `${ring}M8 7.5V11M8 5.2v.01`,
  lock: 'M3.5 7.25h9v6.5h-9zM5.5 7.25V4.75a2.5 2.5 0 0 1 5 0v2.5',
  unlock: 'M3.5 7.25h9v6.5h-9zM5.5 7.25V4.75a2.5 2.5 0 0 1 4.9-.7',
  eye: 'M1.5 8S4 3.5 8 3.5 14.5 8 14.5 8 12 12.5 8 12.5 1.5 8 1.5 8zM8 6.25a1.75 1.75 0 1 0 0 3.5a1.75 1.75 0 0 0 0-3.5z',
  file: 'M3.5 1.75h6l3 3v9.5h-9zM6 8h4M6 11h4',
  undo: 'M2.5 3v3.75h3.75M2.8 6.6A5.5 5.5 0 1 1 3 10.5',
  search: 'M7 2.25a4.75 4.75 0 1 0 0 9.5a4.75 4.75 0 0 0 0-9.5zM10.5 10.5L14 14',
  sun: 'M8 5.25a2.75 2.75 0 1 0 0 5.5a2.75 2.75 0 0 0 0-5.5zM8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7',
  moon: 'M13.75 9.5A6 6 0 1 1 6.5 2.25a4.9 4.9 0 0 0 7.25 7.25z',
  left: 'M10 3.5L5.5 8l4.5 4.5',
  right: 'M6 3.5L10.5 8 6 12.5',
  up: 'M8 13V3M4.5 6.5L8 3l3.5 3.5',
  down: 'M8 3v10M4.5 9.5L8 13l3.5-3.5',
  pulse: 'M1.5 8h3l2-5 3 10 2-5h3',
};

export const icon = (name) => h('svg.icon', { viewBox: '0 0 16 16', 'aria-hidden': 'true' }, h('path', { d: paths[name] }));

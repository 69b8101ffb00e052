// Follows the live stream, and reconnects for as long as the page is in view.
// It reads with fetch because EventSource can neither send a token nor tell why it failed.

import { request } from './api.js';
import { t } from './i18n.js';

const silence = 6000; // frames come every second, so this long without one is a dead connection
const delays = [500, 1000, 2000, 3000, 5000];

// follow calls onframe with each frame and onerror with each break, and returns a function that stops it.
export function follow(query, onframe, onerror) {
  const stopped = new AbortController();
  (async () => {
    for (let failures = 0; !stopped.signal.aborted; failures++) {
      let received = 0;
      try {
        for await (const frame of frames(query, stopped.signal)) {
          failures = 0;
          received++;
          onframe(frame);
        }
        // The server ends every stream after some minutes, which is no fault.
        if (received > 2) continue;
        throw new Error(t('The service stopped sending.'));
      } catch (error) {
        if (!stopped.signal.aborted) onerror(error);
      }
      await new Promise((resolve) => setTimeout(resolve, delays[failures] ?? delays.at(-1)));
    }
  })();
  return () => stopped.abort();
}

async function* frames(query, stopped) {
  const connection = new AbortController();
  const watch = () => setTimeout(() => connection.abort(), silence);
  let watchdog = watch();
  try {
    const response = await request('stream', { query, signal: AbortSignal.any([stopped, connection.signal]) });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let pending = ''; ; ) {
      const { value, done } = await reader.read().catch(() => {
        throw new Error(t('The service stopped sending.'));
      });
      if (done) return;
      clearTimeout(watchdog);
      watchdog = watch();
      const messages = (pending + value).split('\n\n');
      pending = messages.pop();
      for (const message of messages) yield JSON.parse(message.slice('data: '.length));
    }
  } finally {
    clearTimeout(watchdog);
    connection.abort();
  }
}

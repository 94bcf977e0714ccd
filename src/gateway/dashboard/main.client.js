// Signs in, and refreshes every panel for as long as the page is in view.
import { refreshActivity } from './activity.client.js';
import { forgetKey, hasKey, Refusal, rememberKey } from './api.client.js';
import { badge, byId, update } from './dom.client.js';
import { messageOf } from './format.client.js';
import { refreshJobs } from './jobs.client.js';
import { refreshPlayground } from './playground.client.js';
import { refreshStatus } from './status.client.js';

const REFRESH_MS = 1000;

const [dashboard, signIn, outage] = [byId('dashboard'), byId('sign-in'), byId('outage')];
const keyField = byId('key', HTMLInputElement);
/** Examples can be large, so they are read again only when this changes. */
let modelsSeen = '';

async function refresh() {
  const { models } = await refreshStatus();
  const outline = JSON.stringify(models.map(({ name, version, max_batch }) => [name, version, max_batch]));
  await Promise.all([refreshActivity(), refreshJobs(), outline !== modelsSeen && refreshPlayground()]);
  modelsSeen = outline;
}

/** @param {Refusal} refusal */
function askForKey({ status, message }) {
  byId('sign-in-error').textContent = hasKey() || status === 403 ? message : '';
  forgetKey();
  for (const part of [dashboard, outage, byId('sign-out'), byId('lately')]) part.hidden = true;
  signIn.hidden = false;
  update(byId('health'), []);
  keyField.focus();
}

/** @param {unknown} error */
function showOutage(error) {
  const text = `${messageOf(error)} Trying again.`;
  if (outage.textContent !== text) outage.textContent = text;
  outage.hidden = false;
  dashboard.classList.add('stale');
  update(byId('health'), [badge('down', 'Not connected')]);
}

async function keepRefreshing() {
  for (;;) {
    const rested = new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    try {
      if (!document.hidden) {
        await refresh();
        outage.hidden = true;
        dashboard.hidden = false;
        dashboard.classList.remove('stale');
        byId('sign-out').hidden = !hasKey();
      }
    } catch (error) {
      if (error instanceof Refusal && [401, 403].includes(error.status)) return askForKey(error);
      showOutage(error);
    }
    await rested;
  }
}

signIn.addEventListener('submit', (event) => {
  event.preventDefault();
  rememberKey(keyField.value.trim());
  keyField.value = '';
  signIn.hidden = true;
  keepRefreshing();
});
byId('sign-out').addEventListener('click', () => {
  forgetKey();
  location.reload();
});
keepRefreshing();

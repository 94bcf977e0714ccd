import { webhookSecret } from '../support/receiver.ts';

export const MARKUP = '<img src=x onerror=alert(1)><b>bold</b>';
export const keys = {
  ops: { secret: 'the-admin-secret-0', admin: true },
  app: { secret: 'an-app-secret-000', webhook_secrets: [webhookSecret()] },
  other: { secret: 'another-secret-00' },
};

/** Opens the dashboard at `path`, and adds what a test does with it. */
export async function openDashboard(browser, url, { path = '', secret = keys.ops.secret } = {}) {
  const page = await browser.open(`${url}/#/${path}`);
  Object.assign(page, {
    shows: (selector, text) => page.locator(selector, { hasText: text }).first().waitFor(),
    button: (name) => page.getByRole('button', { name, exact: typeof name === 'string' }),
    async visit(path) {
      await page.mouse.move(0, 0);
      await page.goto(`${url}/#/${path}`);
    },
    async signIn(text) {
      await page.locator('#key:focus').waitFor();
      await page.keyboard.type(`${text}\n`);
    },
    /** The highest value that a chart has drawn for one of its lines. */
    async peakOf(chart, line) {
      const label = await page.locator(`figure[aria-label^="${chart}"] .plot`).getAttribute('aria-label');
      return Number(new RegExp(`${line} at most ([\\d,.]+)`).exec(label)[1].replaceAll(',', ''));
    },
  });
  if (secret) await page.signIn(secret);
  return page;
}

export const section = (title) => `section[aria-label="${title}"]`;

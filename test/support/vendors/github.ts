// After https://docs.github.com/en/rest/using-the-rest-api/rate-limits-for-the-rest-api
// Limits: `requests`, for the "models" `core` and `search`. Each is counted over `minuteMs`.
import { sendJson } from '../upstream.ts';
import { charge } from './account.ts';
import { fixedWindow } from './meters.ts';

export const stops = {
  secondary: [403, { message: 'You have exceeded a secondary rate limit.' }, { 'retry-after': '60' }],
  key: [401, { message: 'Bad credentials' }],
};

export const keyOf = ({ headers }) => /^(?:Bearer|token) (.+)/.exec(headers.authorization ?? '')?.[1];
export const credentials = (key) => ({ authorization: `Bearer ${key}` });

export const request = (model) => ({ path: model === 'search' ? '/search/issues?q=a' : '/repos/a/b/issues' });

const PAGES = 3;
const ETAG = '"1"';

export async function answer(account, call, response) {
  const url = new URL(call.url, `http://${call.headers.host}`);
  if (url.pathname.startsWith('/repos/a/renamed'))
    return sendJson(response, 301, {}, { location: `${url.origin}/repositories/1/issues` });

  call.model = url.pathname.startsWith('/search/') ? 'search' : 'core';
  const meters = account.metersOf(call.model, (limit) => fixedWindow(limit, account.minuteMs));
  const isSame = call.headers['if-none-match'] === ETAG;
  const lack = charge(call, meters, { requests: isSame ? 0 : 1 });
  const meter = meters.requests;
  const headers = meter && {
    'x-ratelimit-limit': meter.limit,
    'x-ratelimit-remaining': meter.left(call.at),
    'x-ratelimit-reset': Math.ceil((Date.now() + meter.msUntil(Infinity, call.at)) / 1000),
    'x-ratelimit-resource': call.model,
  };
  if (lack) return sendJson(response, 403, { message: 'API rate limit exceeded for user ID 1.' }, headers);
  if (isSame) return response.writeHead(304, headers).end();

  await account.generate(call);
  const page = Number(url.searchParams.get('page') ?? 1);
  const linkTo = (to, rel) => `<${url.origin}/repositories/1/issues?page=${to}>; rel="${rel}"`;
  const link = page < PAGES ? [linkTo(page + 1, 'next'), linkTo(PAGES, 'last')] : [linkTo(1, 'first')];
  return sendJson(response, 200, [{ number: page }], { ...headers, etag: ETAG, link: link.join(', ') });
}

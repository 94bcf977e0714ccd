/** A small HTTP client. Replies are `{status, headers, text, body}`, with `body` parsed if it is JSON. */
export function clientOf(url, key) {
  async function call(method, path, body, headers = {}, options = {}) {
    const isJson = body !== undefined && typeof body !== 'string' && !ArrayBuffer.isView(body);
    const response = await fetch(url + path, {
      method,
      body: isJson ? JSON.stringify(body) : body,
      headers: {
        ...(isJson && { 'content-type': 'application/json' }),
        ...(key && { authorization: `Bearer ${key}` }),
        ...headers,
      },
      ...options,
    });
    const text = await response.text();
    const parsed =
      text && response.headers.get('content-type')?.includes('json') ? JSON.parse(text) : undefined;
    return { status: response.status, headers: response.headers, text, body: parsed };
  }

  return {
    url,
    call,
    as: (otherKey) => clientOf(url, otherKey),
    get: (path, headers) => call('GET', path, undefined, headers),
    post: (path, body, headers, options) => call('POST', path, body, headers, options),
    /** A plain synchronous call. */
    predict: (model, input, headers, options) =>
      call('POST', `/predictions/${model}`, input, headers, options),
    create: (model, input, headers, fields) =>
      call('POST', '/v1/predictions', { model, input, ...fields }, headers),
    /** Long-polls a prediction to its final state. */
    async finished(id) {
      for (;;) {
        const { status, body, text } = await call('GET', `/v1/predictions/${id}`, undefined, {
          prefer: 'wait',
        });
        if (status !== 200) throw new Error(`Polling ${id} gave ${status}: ${text}`);
        if (body.completed_at) return body;
      }
    },
  };
}

import type { SluiceError } from '../../../core/errors.ts';
import type { ErrorShape } from '../../http/reply.ts';

function typeOf(status: number): string {
  if (status === 429) return 'rate_limit_error';
  return status >= 500 ? 'server_error' : 'invalid_request_error';
}

export function openAiErrorOf({ message, status, code, details }: SluiceError) {
  return { message, type: typeOf(status), param: details.field ?? null, code };
}

/** OpenAI answers a bad input with 400, so callers catch `BadRequestError`. */
export const openAiError: ErrorShape = (error) => ({
  body: { error: openAiErrorOf(error) },
  status: error.status === 422 ? 400 : error.status,
});

import type { SluiceError } from '../../../core/errors.ts';
import type { ErrorShape } from '../../http/reply.ts';

/** A container's error, which SageMaker wraps. TorchServe's clients read `message`, and Hugging Face's `error`. */
export const containerError: ErrorShape = ({ code, message, status }) => ({
  body: { code, message, error: message },
  status: status === 422 ? 400 : status,
});

function awsErrorOf({ code, status }: SluiceError): [type: string, status: number] {
  if (code === 'unauthorized') return ['UnrecognizedClientException', 403];
  if (code === 'forbidden') return ['AccessDeniedException', 403];
  if (code === 'model_not_found' || code === 'body_too_large') return ['ValidationError', 400];
  if (code === 'internal_error') return ['InternalFailure', 500];
  if (status === 429) return ['ThrottlingException', 429];
  if (status === 503) return ['ServiceUnavailable', 503];
  // At AWS this is whatever a container refuses or fails at, a bad input and a timeout included.
  return ['ModelError', 424];
}

/** SageMaker's own error, from which boto3 picks an exception. */
export const endpointError: ErrorShape = (error) => {
  const [type, status] = awsErrorOf(error);
  const { message } = error;
  const original = { OriginalStatusCode: containerError(error).status, OriginalMessage: message };
  return {
    body: { message, ...(type === 'ModelError' && original) },
    status,
    headers: { 'x-amzn-errortype': type },
  };
};

import { expect, test } from 'vitest';
import { readOtlpProtocol } from '../../src/tracing/settings.ts';

const endpoint = { OTEL_EXPORTER_OTLP_ENDPOINT: 'http://127.0.0.1:4318' };

test.each([
  [{}, undefined],
  [{ OTEL_SERVICE_NAME: 'search', OTEL_EXPORTER_OTLP_ENDPOINT: ' ' }, undefined],
  [{ OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: 'http://127.0.0.1:4318' }, undefined],
  [{ ...endpoint, OTEL_SDK_DISABLED: 'TRUE' }, undefined],
  [{ ...endpoint, OTEL_TRACES_EXPORTER: 'none' }, undefined],
  [endpoint, 'http/protobuf'],
  [{ OTEL_TRACES_EXPORTER: 'otlp' }, 'http/protobuf'],
  [{ ...endpoint, OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' }, 'grpc'],
  [
    { ...endpoint, OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc', OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: 'http/json' },
    'http/json',
  ],
])('%o traces by %s', (environment, protocol) => {
  expect(readOtlpProtocol(environment)).toBe(protocol);
});

test('an exporter or a protocol that Sluice lacks is refused by name', () => {
  expect(() => readOtlpProtocol({ OTEL_TRACES_EXPORTER: 'zipkin' })).toThrow(/"zipkin".*"otlp" or "none"/);
  expect(() => readOtlpProtocol({ ...endpoint, OTEL_EXPORTER_OTLP_PROTOCOL: 'http' })).toThrow(
    'http/protobuf',
  );
});

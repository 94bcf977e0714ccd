import { stripVTControlCharacters } from 'node:util';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { showDownloads } from '../../workers/models/sources/progress.ts';

const MiB = 1024 * 1024;

function screen(isTTY) {
  let text = '';
  const write = (chunk) => {
    text += stripVTControlCharacters(chunk);
    return true;
  };
  const show = showDownloads({ isTTY, columns: 100, write });
  return {
    text: () => text,
    show: (received, total = 10) =>
      show({ file: 'a/b.onnx', receivedBytes: received * MiB, totalBytes: total * MiB }),
  };
}

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

test('a log gets a line now and then, and none for a small file', () => {
  const { show, text } = screen(false);
  show(0.5, 0.5);
  for (let received = 0; received <= 10; received++) {
    show(received);
    vi.advanceTimersByTime(1000);
  }
  expect(text().split('\n')).toEqual([
    'Downloading a/b.onnx: 0 bytes of 10 MiB',
    'Downloading a/b.onnx: 5 MiB of 10 MiB',
    'Downloaded a/b.onnx (10 MiB)',
    '',
  ]);
});

test('a terminal gets a bar, which ends with its download', () => {
  const { show, text } = screen(true);
  show(5);
  vi.advanceTimersByTime(200);
  expect(text()).toMatch(/=+-+ 50% \| 5 MiB of 10 MiB \| a\/b.onnx/);
  show(10);
  expect(text()).toMatch(/100% .*\n$/);
  expect(vi.getTimerCount()).toBe(0);
});

test('the bar of a download that failed does not keep the process alive', () => {
  screen(true).show(5);
  vi.advanceTimersByTime(5000);
  expect(vi.getTimerCount()).toBe(0);
});

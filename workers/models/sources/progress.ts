import { MultiBar, type SingleBar } from 'cli-progress';
import { formatBytes } from '../../../src/core/text.ts';
import type { Progress } from './source.ts';

type Stream = NodeJS.WritableStream & { isTTY?: boolean };
type OnProgress = (progress: Progress) => void;

/** Smaller files arrive before anyone could read about them. */
const SHOWN_BYTES_MIN = 1024 * 1024;
const LINE_INTERVAL_MS = 5000;
/** A download that fails says nothing more, and its bar must not redraw for ever. */
const IDLE_MS = 3000;

const amountOf = ({ receivedBytes, totalBytes }: Progress) =>
  `${formatBytes(receivedBytes)} of ${formatBytes(totalBytes)}`;

function drawBars(stream: Stream): OnProgress {
  const bars = new Map<string, SingleBar>();
  // With `linewrap`, the terminal's own settings are never changed, so no exit can leave them wrong.
  const format = '{bar} {percentage}% | {amount} | {file}';
  let screen: MultiBar | undefined;
  let idle: NodeJS.Timeout | undefined;

  function stop(): void {
    screen?.stop();
    screen = undefined;
    bars.clear();
  }

  return (progress) => {
    const { file, receivedBytes, totalBytes } = progress;
    const labels = { file, amount: amountOf(progress) };
    screen ??= new MultiBar({ stream, format, barsize: 20, linewrap: true });
    const bar = bars.get(file) ?? screen.create(totalBytes, receivedBytes, labels);
    bars.set(file, bar);
    bar.update(receivedBytes, labels);
    if (receivedBytes >= totalBytes) bars.delete(file);
    clearTimeout(idle);
    if (bars.size === 0) stop();
    else idle = setTimeout(stop, IDLE_MS);
  };
}

function writeLines(stream: Stream): OnProgress {
  const writtenAt = new Map<string, number>();
  return (progress) => {
    const { file, receivedBytes, totalBytes } = progress;
    if (receivedBytes >= totalBytes) {
      writtenAt.delete(file);
      stream.write(`Downloaded ${file} (${formatBytes(totalBytes)})\n`);
    } else if (Date.now() - (writtenAt.get(file) ?? 0) >= LINE_INTERVAL_MS) {
      writtenAt.set(file, Date.now());
      stream.write(`Downloading ${file}: ${amountOf(progress)}\n`);
    }
  };
}

/** An `onProgress` that draws bars on a terminal, and elsewhere writes a plain line now and then. */
export function showDownloads(stream: Stream): OnProgress {
  const show = stream.isTTY ? drawBars(stream) : writeLines(stream);
  return (progress) => {
    if (progress.totalBytes >= SHOWN_BYTES_MIN) show(progress);
  };
}

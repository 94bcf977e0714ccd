import { statSync } from 'node:fs';
import { extname } from 'node:path';
import { placeOf, type Row, type RowFlags } from '../../bulk/row.ts';
import { type InputSummary, openSource, type Source } from '../../bulk/source.ts';
import type { Environment } from '../../core/config/config.ts';
import { messageOf, SetupError } from '../../core/errors.ts';
import { stringifyJson } from '../../core/json.ts';
import { counted, formatDuration } from '../../core/text.ts';
import { type ClientFlags, connect, type ListedModel } from '../client.ts';
import { Progress, printableLines } from '../terminal.ts';
import { csvFormat } from './predict/csv.ts';
import { inOrder, type Started } from './predict/in-order.ts';
import { fileOutput, type Output, standardOutput, type Tally } from './predict/output.ts';
import { describedModel, Predictor, type RowResult } from './predict/predictor.ts';
import { jsonLines, type Result, type ResultFormat } from './predict/result-format.ts';

export interface PredictFlags extends ClientFlags, RowFlags {
  output?: string;
  overwrite?: boolean;
  concurrency: number;
  patience: number;
}

type Answered = { row: Row; outcome: RowResult };

const EXIT = { done: 0, stopped: 1, badRows: 2, SIGINT: 130, SIGTERM: 143 };
/** Inputs under way at once, so that large images do not fill the memory. */
const HELD_BYTES_MAX = 32 * 2 ** 20;
/** The output has them all. */
const BAD_ROWS_SHOWN_MAX = 20;

function start(row: Row, predictor: Predictor): Started<Answered> {
  try {
    const input = stringifyJson(row.input());
    return { bytes: input.length, result: predictor.predict(input).then((outcome) => ({ row, outcome })) };
  } catch (error) {
    const outcome = { error: messageOf(error), code: 'unreadable_row' };
    return { bytes: 0, result: Promise.resolve({ row, outcome }) };
  }
}

async function* startAfter(done: number, { rows }: Source, predictor: Predictor) {
  let seen = 0;
  for await (const row of rows) if (++seen > done) yield start(row, predictor);
  if (seen === 0) throw new SetupError('The input has no rows.');
}

/** Only a bad row gives its line, so that a tidy file and an untidy one give the same output. */
function resultOf({ row: { file, id, line }, outcome }: Answered, row: number): Result {
  return { row, file, id, line: 'error' in outcome ? line : undefined, ...outcome };
}

function formatFor(path: string | undefined, model: ListedModel, note: (text: string) => void): ResultFormat {
  const extension = extname(path ?? '').toLowerCase();
  if (extension !== '.csv' && extension !== '.tsv') return jsonLines;
  return csvFormat(model, extension === '.csv' ? ',' : '\t', note);
}

function isSameFile(a: string, b: string): boolean {
  try {
    const [first, second] = [statSync(a), statSync(b)];
    return first.isFile() && first.dev === second.dev && first.ino === second.ino;
  } catch {
    return false;
  }
}

async function openOutput(
  input: string,
  flags: PredictFlags,
  model: ListedModel,
  inputSummary: InputSummary | undefined,
  resultFormat: ResultFormat,
) {
  const { output, overwrite = false, format, column, id, header, decimal, encoding, keepText } = flags;
  if (output === undefined || output === '-') return standardOutput();
  if (isSameFile(input === '-' ? '/dev/stdin' : input, output)) {
    throw new SetupError(`${output} is the input. Choose another --output.`);
  }
  const options = JSON.stringify({ format, column, id, header, decimal, encoding, keepText });
  return fileOutput(
    output,
    resultFormat,
    inputSummary && { input: inputSummary.digest, "model's version": model.version, options },
    overwrite,
  );
}

const summaryOf = ({ rows, bad }: Tally) => `${counted(rows, 'row')}${bad > 0 ? `, ${bad} bad` : ''}`;

export async function predict(name: string, input: string, flags: PredictFlags, environment: Environment) {
  const client = connect(flags, environment);
  const startedAt = performance.now();
  const progress = new Progress();
  const note = (text: string) => progress.say(text);
  let output: Output | undefined;

  /** Rows are still under way, so it exits instead of returning. */
  function stop(code: number, reason?: string): never {
    progress.stop();
    if (reason) console.error(`sluice: ${printableLines(reason)}`);
    if (output?.canResume && output.done.rows > 0) {
      console.error(`Stopped after ${summaryOf(output.done)}. The same command goes on from there.`);
    }
    process.exit(code);
  }
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => stop(EXIT[signal]));

  try {
    const model = await describedModel(client, name, flags.patience, note);
    const source = openSource(input, { model, flags, note });
    const inputSummary = await source.summarise?.();
    const format = formatFor(flags.output, model, note);
    output = await openOutput(input, flags, model, inputSummary, format);
    const { done, write, finish } = output;
    if (done.rows > 0) note(`Resuming after ${summaryOf(done)}.`);

    const rows = startAfter(done.rows, source, new Predictor(client, model, flags.patience, note));
    await inOrder(rows, { count: flags.concurrency, bytes: HELD_BYTES_MAX }, async (answered) => {
      const { row, outcome } = answered;
      if (source.isSingle) {
        if ('error' in outcome) stop(EXIT.badRows, outcome.error);
        if (format === jsonLines) return write(`${stringifyJson(outcome.output)}\n`);
      }
      await write((done.rows > 0 ? '' : format.heading) + format.write(resultOf(answered, done.rows + 1)));
      done.rows++;
      if ('error' in outcome && ++done.bad <= BAD_ROWS_SHOWN_MAX) {
        note(`${placeOf(row) ?? `row ${done.rows}`}: ${outcome.error}`);
      }
      progress.update(
        summaryOf(done),
        inputSummary && Math.min(1, (row.line ?? done.rows) / inputSummary.size),
      );
    });
    finish();
    progress.stop();
    await client.close();
    if (!source.isSingle)
      note(`Done: ${summaryOf(done)}, in ${formatDuration(performance.now() - startedAt)}.`);
    return done.bad > 0 ? EXIT.badRows : EXIT.done;
  } catch (error) {
    // A system call's error names its file and its cause.
    if (error instanceof SetupError || (error as NodeJS.ErrnoException).syscall)
      stop(EXIT.stopped, messageOf(error));
    progress.stop();
    throw error;
  }
}

// Which of a table's columns make each of a model's inputs.
import { messageOf, SetupError } from '../core/errors.ts';
import { isJsonObject, type Json, type JsonObject, parseJson } from '../core/json.ts';
import { elementCount, formatShape, type TensorSpec } from '../core/tensor/tensor.ts';
import { clip, counted, quote } from '../core/text.ts';
import { decimalMarkOf, elementOf } from './numbers.ts';
import { fold, indexOfName, inputNames, type Reading, sourceNames } from './row.ts';
import type { TableLayout } from './table-layout.ts';

type Field = [name: string, read: (cells: string[]) => Json];

const listed = (names: string[]) => clip(names.join(', '), 300);
const isList = (cell: string) => cell.trimStart().startsWith('[');

/** The lists that one row makes, with the batch dimension left out; undefined if `count` values cannot. */
function rowShape({ shape }: TensorSpec, count: number): number[] | undefined {
  if (!shape) return [count];
  const dims = typeof shape[0] === 'string' || shape[0] === 1 ? shape.slice(1) : shape;
  const fixed = dims.filter((dim) => typeof dim === 'number');
  const sizes = dims.map((dim) => (typeof dim === 'number' ? dim : Math.floor(count / elementCount(fixed))));
  return dims.length - fixed.length <= 1 && elementCount(sizes) === count ? sizes : undefined;
}

function nest(values: Json[], [length, ...inner]: number[]): Json {
  if (length === undefined) return values[0] ?? null;
  if (inner.length === 0) return values;
  const step = values.length / length;
  return Array.from({ length }, (_, index) => nest(values.slice(index * step, (index + 1) * step), inner));
}

export class Columns {
  readonly #names: string[];
  readonly #fields: Field[];
  /** -1 if there is none. */
  readonly idIndex: number;

  constructor(
    readonly layout: TableLayout,
    readonly reading: Reading,
  ) {
    const { model, flags } = reading;
    this.#names = layout.top.cells.map((cell, index) => (layout.hasHeader ? cell.trim() : String(index + 1)));
    this.idIndex = flags.id === undefined ? indexOfName(this.#names, 'id') : this.#require(flags.id, '--id');
    if (model.task === 'tensor') {
      this.#fields = model.signature?.inputs.map((spec, index) => this.#tensorField(spec, index)) ?? [];
    } else if (model.task === 'custom' && flags.column === undefined) {
      this.#fields = this.#everyField();
    } else {
      const sources = sourceNames(reading);
      this.#fields = inputNames(model).map((name, index) =>
        this.#field(name, this.#require(sources[index] ?? name)),
      );
    }
  }

  inputOf(cells: string[]): JsonObject {
    return Object.fromEntries(this.#fields.map(([name, read]) => [name, read(cells)]));
  }

  #require(name: string, option = '--column'): number {
    const index = indexOfName(this.#names, name);
    if (index >= 0) return index;
    const { top, hasHeader } = this.layout;
    throw new SetupError(
      `There is no column ${quote(name)}. ${hasHeader ? `Line ${top.line} names` : 'With no header they are'}: ` +
        `${listed(this.#names)}. Choose with ${option}, or add --format text if each line is one input.`,
    );
  }

  #cell(index: number, read: (cell: string) => Json): Field[1] {
    return (cells) => {
      try {
        return read(cells[index] ?? '');
      } catch (error) {
        throw new Error(`Column ${this.#names[index]}: ${messageOf(error)}`);
      }
    };
  }

  #markOf(indexes: number[]) {
    const cells = this.layout.sample.flatMap((record) => indexes.map((index) => record.cells[index] ?? ''));
    return this.reading.flags.decimal ?? decimalMarkOf(cells);
  }

  /** A cell is text, unless the model's example has something else in its place. */
  #field(name: string, index: number): Field {
    const { task, example } = this.reading.model;
    const like =
      task === 'custom' && isJsonObject(example) && Object.hasOwn(example, name) ? example[name] : '';
    const mark = this.#markOf([index]);
    const read = (cell: string): Json => {
      if (task === 'rerank' && name === 'documents')
        return /^\s*\[\s*["']/.test(cell) ? parseJson(cell, 'it') : [cell];
      if (typeof like === 'string') return cell.trim();
      if (typeof like === 'object') return parseJson(cell, 'it');
      if (typeof like === 'boolean') return elementOf(cell, 'bool', mark);
      return elementOf(cell, /^\s*-?\d+\s*$/.test(cell) ? 'int64' : 'float64', mark);
    };
    return [name, this.#cell(index, read)];
  }

  #everyField(): Field[] {
    const known = inputNames(this.reading.model);
    return this.#names
      .filter(Boolean)
      .map((name) => this.#field(known[indexOfName(known, name)] ?? name, this.#require(name)));
  }

  /** Those that --column lists; or one of its name; or x0, x1, …; or, for a model's only input, all. */
  #tensorColumns(name: string, position: number): number[] {
    const { model, flags } = this.reading;
    const isOnly = inputNames(model).length === 1;
    if (flags.column !== undefined) {
      const chosen = isOnly
        ? flags.column.split(',')
        : sourceNames(this.reading).slice(position, position + 1);
      return chosen.map((each) => this.#require(each));
    }
    // pandas writes its index under no name, and reads it back as "Unnamed: 0".
    const isFeature = (each: string, index: number) =>
      index !== this.idIndex &&
      !/^(unnamed: \d+)?$/i.test(each) &&
      (this.layout.hasHeader || this.layout.sample.some(({ cells }) => cells[index]?.trim()));
    const all = this.#names.flatMap((each, index) => (isFeature(each, index) ? index : []));
    const own = indexOfName(this.#names, name);
    const holdsLists = this.layout.sample.some(({ cells }) => isList(cells[own] ?? ''));
    const spec = model.signature?.inputs[position];
    // Columns x, y and z are three features, even if the input happens to be called x.
    if (own >= 0 && (!isOnly || holdsLists || !spec || !rowShape(spec, all.length))) return [own];

    const numberOf = (index: number) => {
      const [, stem, digits] = /^(.*?)[_.[]?(\d+)\]?$/.exec(fold(this.#names[index] ?? '')) ?? [];
      return stem === fold(name) ? Number(digits) : -1;
    };
    const numbered = all.filter((index) => numberOf(index) >= 0).sort((a, b) => numberOf(a) - numberOf(b));
    if (numbered.length > 0) return numbered;
    if (!isOnly) return [this.#require(name)];
    if (this.layout.hasHeader) {
      this.reading.note(
        `${quote(name)} takes these columns, in order: ${listed(all.map((at) => this.#names[at] ?? ''))}.`,
      );
    }
    return all;
  }

  #tensorField(spec: TensorSpec, position: number): Field {
    const indexes = this.#tensorColumns(spec.name, position);
    const [first = 0] = indexes;
    if (
      indexes.length === 1 &&
      spec.type !== 'string' &&
      this.layout.sample.some(({ cells }) => isList(cells[first] ?? ''))
    ) {
      return [spec.name, this.#cell(first, (cell) => parseJson(cell, 'it'))];
    }
    const shape = rowShape(spec, indexes.length);
    if (!shape) {
      throw new SetupError(
        `${quote(spec.name)} has the shape ${formatShape(spec.shape ?? [])}, which ${counted(indexes.length, 'column')} cannot fill ` +
          `(${listed(indexes.map((index) => this.#names[index] ?? ''))}). List the right ones with --column a,b,c.`,
      );
    }
    const mark = this.#markOf(indexes);
    const readers = indexes.map((index) => this.#cell(index, (cell) => elementOf(cell, spec.type, mark)));
    return [
      spec.name,
      (cells) =>
        nest(
          readers.map((read) => read(cells)),
          shape,
        ),
    ];
  }
}

import type { ModelFacts } from './catalogue.ts';
import type { TensorSpec } from './tensor/tensor.ts';

/** A variable dimension's name is no part of what a caller sends or gets. */
const formOf = ({ type, shape }: TensorSpec) =>
  shape ? `${type} [${shape.map((dim) => (typeof dim === 'string' ? '?' : dim)).join(', ')}]` : type;

function compare(kind: string, before: TensorSpec[], after: TensorSpec[]): string[] {
  return before.flatMap((old) => {
    const now = after.find(({ name }) => name === old.name);
    if (!now) return `has no ${kind} "${old.name}"`;
    return formOf(now) === formOf(old)
      ? []
      : `has ${kind} "${old.name}" as ${formOf(now)}, not ${formOf(old)}`;
  });
}

/** How a new version could break the callers of the one before, each as a phrase that follows its name. */
export function breakingChanges(before: ModelFacts, after: ModelFacts): string[] {
  if (before.task !== after.task) return [`does ${after.task}, not ${before.task}`];
  const [old, now] = [before.signature, after.signature];
  const outputs = compare('output', old.outputs, now.outputs);
  // Other tasks make the graph's inputs themselves.
  if (after.task !== 'tensor') return outputs;
  const added = now.inputs.filter(({ name }) => !old.inputs.some((input) => input.name === name));
  const [had = [], has = []] = [old, now].map(({ inputs }) => inputs[0]?.features);
  return [
    ...outputs,
    ...had.filter((name) => !has.includes(name)).map((name) => `has no feature "${name}"`),
    ...has
      .filter((name) => had.length > 0 && !had.includes(name))
      .map((name) => `needs a new feature "${name}"`),
    ...compare('input', old.inputs, now.inputs),
    ...added.map(({ name }) => `needs a new input "${name}"`),
  ];
}

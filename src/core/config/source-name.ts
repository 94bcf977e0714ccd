/** A source's base name in lower case, with anything that a name cannot hold turned into "-". */
export function nameOfSource(source: string): string {
  const path = source.startsWith('hf:') ? source.slice(3).replace(/@.*/, '') : source;
  const name = (path.split('/').findLast(Boolean) ?? '')
    .toLowerCase()
    .replace(/\.(onnx|py|safetensors)$/, '')
    .replace(/[^\w.-]+/g, '-')
    .replace(/^[^a-z0-9]+|-+$/g, '');
  return name.slice(0, 100) || 'model';
}

import { writeFileSync } from 'node:fs';
import { tinyPerceptron } from '../../scripts/onnx-writer.ts';

writeFileSync(new URL('tiny.onnx', import.meta.url), tinyPerceptron());

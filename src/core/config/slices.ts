import { z } from 'zod';
import { count, size } from '../units.ts';

const deviceId = z.union([z.string().regex(/^[^\s,]+$/), z.int().min(0)]).transform(String);

export const sliceSettings = z.strictObject({
  count: count.optional().describe('How many slices. By default, chosen from the cores or devices.'),
  cores_each: count.optional().describe('Cores in each slice. By default, an equal share.'),
  share_cores: z
    .boolean()
    .default(false)
    .describe('Let every slice use all the cores, as accelerators may want.'),
  max_models: count.optional().describe('Models resident at once in a slice. By default, as memory allows.'),
  memory_limit: size
    .optional()
    .describe("Memory for one slice's engines. By default, a share of the host's."),
  devices: z
    .union([count, z.array(deviceId).min(1)], 'expected a number of devices, or a list of their ids')
    .optional()
    .describe('How many accelerator devices there are, or their ids.'),
  devices_each: count.default(1).describe('Devices in each slice.'),
  slices_per_device: count.default(1).describe('Slices that share one set of devices.'),
  device_env: z
    .string()
    .regex(/^[A-Za-z_]\w*$/, 'expected the name of an environment variable')
    .default('CUDA_VISIBLE_DEVICES')
    .describe("The variable that gives an engine its slice's devices."),
  provider: z.string().min(1).default('cpu').describe("ONNX Runtime's execution provider, such as `cuda`."),
  exclusive: z.boolean().default(false).describe('Stop one engine before starting the next.'),
});
export type SliceSettings = z.output<typeof sliceSettings>;

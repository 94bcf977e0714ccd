// How far a server's int8 vectors are from the fp32 ones, and how much they depend on their batch.
import { closedLoop } from '../load.ts';
import { CALLERS } from './measure.ts';
import { cosine } from './work.ts';

async function vectorsFrom({ server, port }, work, callers) {
  const requests = work.requestsFor(server);
  const vectors = [];
  await closedLoop({
    port,
    callers,
    count: requests.length,
    request: (index) => requests[index],
    onReply(reply, index) {
      vectors[index] = work.answerIn(server, reply);
    },
  });
  return vectors;
}

/** Cosines by row name. Those to fp32 are of answers under load, as the speed is. */
export async function agreement(instance, work) {
  const loaded = await vectorsFrom(instance, work, CALLERS);
  const alone = await vectorsFrom(instance, work, 1);
  const toFp32 = loaded.map((vector, index) => cosine(vector, work.answers[index]));
  return {
    cosineMean: toFp32.reduce((sum, value) => sum + value) / toFp32.length,
    cosineLeast: Math.min(...toFp32),
    cosineAlone: Math.min(...loaded.map((vector, index) => cosine(vector, alone[index]))),
  };
}

export const range = (count) => Array.from({ length: count }, (_, index) => index);

/** Runs `task` for 0 to count - 1, `width` at a time, and gives the results in order. */
export async function inParallel(count, width, task) {
  const results = new Array(count);
  let next = 0;
  await Promise.all(
    range(width).map(async () => {
      for (let index = next++; index < count; index = next++) results[index] = await task(index);
    }),
  );
  return results;
}

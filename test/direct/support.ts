import { until } from '../support/processes.ts';

/** The value of one series, such as `sluice_direct_calls_total{target="model.m"}`. */
export async function metric(client, series) {
  const line = (await client.get('/metrics')).text.split('\n').find((each) => each.startsWith(`${series} `));
  return Number(line?.slice(series.length));
}

export const directCalls = (client, model) =>
  metric(client, `sluice_direct_calls_total{target="model.${model}"}`);

/** Calls the model until a call has skipped Redis. The first never does, since credit needs a lease. */
export async function goDirect(client, model, input) {
  const before = await directCalls(client, model);
  await until(
    async () => (await client.predict(model, input)) && (await directCalls(client, model)) > before,
  );
}

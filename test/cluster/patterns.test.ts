import { expect } from "vitest";
import { scrape } from "../operations/admin.ts";
import { test } from "../support/fixtures.ts";
import { numbered } from "../support/messages.ts";
import { until } from "../support/until.ts";

test("P1 new topics go by their pattern, yet reach each deeper filter, on whichever matcher", async ({
  startCluster,
  connect,
}) => {
  const [e1, e2] = (await startCluster({ matchers: 3 })).edges;
  const [publisher, general] = [await connect(e1!), await connect(e1!)];
  const [early, late] = [await connect(e2!), await connect(e2!)];
  const jobs = numbered(20);
  await general.subscribe("jobs/#", { qos: 0 });
  await early.subscribe(jobs.map((job) => `jobs/early${job}/done`));
  const missCount = async () => (await scrape(e1!)).dunlin_route_cache_misses_total;
  let next = 0;
  const learn = (prefix: string) =>
    until(`a pattern under ${prefix}`, async () => {
      const before = await missCount();
      await publisher.publishAll(() => `${prefix}/step${next++}`, numbered(8));
      return (await missCount()) === before;
    });

  // A matcher that has only `jobs/#` would take all of these for one pattern.
  await learn("jobs/other");
  for (const job of jobs) {
    await publisher.publish(`jobs/early${job}/done`, job);
    expect((await early.receive()).text).toBe(job);
  }

  for (const job of jobs) {
    await late.subscribe(`jobs/other/late${job}/+`);
    await publisher.publish(`jobs/other/late${job}/done`, job);
    expect((await late.receive()).text).toBe(job);
  }
});

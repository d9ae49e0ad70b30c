import { encodeMessage } from "@dunlin/protocol";
import { RateLimiters } from "@dunlin/runtime";
import type { SessionRecord } from "@dunlin/store";
import { keys } from "@dunlin/wire";
import { describe, expect, test, vi } from "vitest";
import {
  fakeAccess,
  fakeDenials,
  fakeDrops,
  fakeRuntime,
  messageOf,
  partial,
  TENANT,
} from "../fakes.testing.ts";
import { Tenant } from "../tenants/tenants.ts";
import { Origins } from "./origins.ts";
import { fakePipelineDeps } from "./pipeline.testing.ts";
import { Publisher } from "./publisher.ts";

const WILL = partial<SessionRecord>({
  tenant: TENANT,
  clientId: "lamp",
  identity: { tenant: TENANT },
  will: { message: encodeMessage(messageOf("m")).toString("base64"), delaySeconds: 0 },
});

describe.each<[string, (publisher: Publisher) => Promise<unknown>]>([
  ["a will", (publisher) => publisher.publishWill(keys.session(TENANT, "lamp"), WILL)],
  ["the broker's own message", (publisher) => publisher.publishOwn(TENANT, messageOf("m"))],
])("a throw in the router rejects %s", (_kind, publish) => {
  test.each(["at once", "after a lookup", "after the lease is back"])("%s", async (when) => {
    const { scope, settle } = fakeRuntime();
    const { deps: pipeline, block, lease } = fakePipelineDeps(scope);
    const publisher = new Publisher({
      pipeline,
      access: fakeAccess(),
      tenants: { get: (name) => new Tenant(name) },
      rateLimiters: new RateLimiters({}),
      origins: new Origins(scope.random),
      drops: fakeDrops(),
      denials: fakeDenials,
    });
    const unblock = block("route", "m");
    if (when === "after the lease is back") lease.lose();
    const outcome = publish(publisher).catch((error: unknown) => error);
    if (when !== "at once") await settle();

    const failure = new Error("the router failed");
    const route = vi.spyOn(pipeline.router, "route").mockImplementation((_sender, publication) => {
      publication.hold().release(); // a recipient that it had reached
      throw failure;
    });
    unblock();
    lease.regain();
    await settle();
    expect(await outcome).toBe(failure);
    expect(route).toHaveBeenCalledOnce();
    expect(pipeline.unsettled.bytes).toBe(0);
  });
});

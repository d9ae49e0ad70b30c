import type { IncomingMessage } from "node:http";
import { PassThrough } from "node:stream";
import { expect, test, vi } from "vitest";
import type { HttpError } from "../http-error.ts";
import { HttpPublisher, type HttpPublisherOptions } from "./http-publish.ts";
import type { Intake } from "./intake.ts";

const MIB = 1024 * 1024;

const options = {
  limits: { topicLevelsMax: 128 },
  access: {
    authenticate: async () => ({ identity: { tenant: "t" }, problem: () => undefined }),
    permitsOf: () => ({
      allows: (_: string, topic: string) => topic !== "secret",
      explain: () => ({ rule: "no secrets" }),
    }),
  },
} as unknown as HttpPublisherOptions;
const intake = {
  packetBytesMax: 8 * MIB,
  publishFor: async () => "published",
} as unknown as Intake;

test.for([
  ["requests", 4096, Buffer.alloc(1)],
  ["bytes", 32, Buffer.alloc(4 * MIB)],
] as const)("past the bound on %s it is busy, until senders give up", async ([, count, start]) => {
  const publisher = new HttpPublisher(options, () => intake);
  const send = () => {
    const request = Object.assign(new PassThrough(), { url: "/topics/a", headers: {} });
    request.write(start);
    const outcome = publisher
      .publish(request as unknown as IncomingMessage, { address: undefined })
      .then(
        () => "published",
        (error: HttpError) => error.reason,
      );
    return { request, outcome };
  };

  const unfinished = Array.from({ length: count }, send);
  expect(await send().outcome).toBe("busy");

  for (const { request } of unfinished) request.destroy();
  expect(await Promise.all(unfinished.map(({ outcome }) => outcome))).not.toContain("busy");
  const next = send();
  next.request.end();
  expect(await next.outcome).toBe("published");
});

test("a forbidden topic is refused before its body is read", async () => {
  const request = Object.assign(new PassThrough(), { url: "/topics/secret", headers: {} });

  const published = new HttpPublisher(options, () => intake).publish(
    request as unknown as IncomingMessage,
    { address: undefined },
  );

  await expect(published).rejects.toMatchObject({ reason: "forbidden" });
});

test.for([
  ["is banned", { isBanned: true, problem: () => "banned" }, undefined, "forbidden"],
  ["loses its password", { problem: () => "removed" }, undefined, "unauthenticated"],
  ["outlasts its token", { identity: { expiresAtMs: 1 } }, undefined, "unauthenticated"],
  ["has its certificate revoked", {}, "revoked", "forbidden"],
] as const)(
  "a sender that %s while its body arrives publishes nothing",
  async ([, change, revocation, reason]) => {
    const login = { identity: { tenant: "t" }, problem: () => undefined };
    const access = { ...options.access, authenticate: async () => login };
    const [publishFor, certificateProblem] = [vi.fn(async () => "published"), vi.fn()];
    const request = Object.assign(new PassThrough(), { url: "/topics/a", headers: {} });
    request.write("begun");
    const published = new HttpPublisher(
      { ...options, access } as unknown as HttpPublisherOptions,
      () => ({ ...intake, publishFor }) as unknown as Intake,
    ).publish(request as unknown as IncomingMessage, { address: undefined, certificateProblem });
    await expect.poll(() => request.readableLength, { interval: 1 }).toBe(0);

    Object.assign(login, change);
    certificateProblem.mockReturnValue(revocation);
    request.end();

    await expect(published).rejects.toMatchObject({ reason });
    expect(publishFor).not.toHaveBeenCalled();
  },
);

import { expect } from "vitest";
import { scratchFolder, startEndpoint } from "../cluster/connector-rig.ts";
import { test } from "../support/fixtures.ts";
import { refusal, startBroker } from "./command.ts";

test.for([{ edges: 1 }, { edges: 2 }, { workers: 2 }])(
  "start with %j runs the connectors, from the first message on",
  async (layout, { connect, defer }) => {
    const [endpoint, files] = [await startEndpoint(), scratchFolder()];
    defer(() => [endpoint.close(), files.remove()]);
    const path = files.write("connectors.yaml", {
      ...endpoint.hook("all", ["#"]),
      unreachable: { type: "nats", url: "nats://127.0.0.1:1", prefix: "iot", out: ["#"] },
    });
    const broker = await startBroker({ ...layout, "connectors-file": path });

    expect(await (await connect(broker)).publish("a", "first")).toBe(0);
    expect(await endpoint.received("all", 1)).toMatchObject([{ payload: "first" }]);
    expect(await broker.stop()).toMatchObject({ code: 0 });
    expect(broker.faults()).toEqual([]);
  },
);

test("config check reads the connectors file, and a connector process needs one", async ({
  defer,
}) => {
  const files = scratchFolder();
  defer(files.remove);
  const path = files.write("connectors.yaml", "a:\n  type: pigeon\n");
  const [checked, missing] = await Promise.all([
    refusal("config", "check", `--connectors-file=${path}`),
    refusal("connector", "--nats-url=nats://127.0.0.1:1"),
  ]);
  expect(checked).toContain(path);
  expect(missing).toBe('"dunlin connector" needs --connectors-file.');
});

import { expect, test } from "vitest";
import { deferred, type Deferred } from "@dunlin/runtime";
import type { Device } from "./device.ts";
import { Devices } from "./devices.ts";

const lamp: Device = { name: "lamp", tenant: "a", policies: ["new"] };
const stored = () => ({ tenant: "a", policies: ["old"], thing: { name: "lamp" } });

function rig() {
  const [devices, reads] = [new Devices(), [] as Deferred<Device | undefined>[]];
  devices.attach({
    device: () => reads[reads.push(deferred()) - 1]!.promise,
    holderOf: async () => undefined,
    promptly: (read) => read(),
  });
  return { devices, reads };
}

test.each([
  [lamp, { policies: ["new"] }],
  [{ ...lamp, isEnabled: false }, "the device is disabled"],
  [{ ...lamp, tenant: "b" }, "the device is no longer in the registry"],
  [undefined, "the device is no longer in the registry"],
])("a stored identity has the rights that its device has now: %j", async (device, current) => {
  const [{ devices, reads }, identity] = [rig(), stored()];
  const followed = devices.follow(identity);
  reads[0]!.resolve(device);
  await followed;
  expect({ current: devices.current(identity) }).toMatchObject({ current });
});

test("a login whose read was overtaken by a deletion finds no device", async () => {
  const { devices, reads } = rig();
  const [found, reloaded] = [devices.find("lamp"), devices.reload(["lamp", "unused"])];
  expect(reads).toHaveLength(2);
  reads[1]!.resolve(undefined);
  await reloaded;
  reads[0]!.resolve(lamp);
  expect((await found).device).toBeUndefined();
});

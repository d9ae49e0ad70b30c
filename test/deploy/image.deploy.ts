import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { Child } from "../support/child.ts";
import { startCollector } from "./support/collector.ts";
import { buildImage, inside, type Stage } from "./support/dockerfile.ts";
import { cleanCopy, expectMainJob, expectRoundTrip } from "./support/installed.ts";
import { CLEAN_ENV, loopbackNetwork, newFile, newFolder, ROOT, run } from "./support/programs.ts";

let image: Stage;
let entrypoint: string[];
let imageEnv: NodeJS.ProcessEnv;

beforeAll(async () => {
  image = await buildImage(await cleanCopy());
  entrypoint = JSON.parse(image.config.ENTRYPOINT!);
  imageEnv = {
    ...image.env,
    PATH: `${inside(image, "/usr/local/bin")}:${CLEAN_ENV.PATH}`,
    HOME: newFolder(),
    DUNLIN_DATA_DIR: inside(image, image.env.DUNLIN_DATA_DIR!),
  };
});

test("the image has no source and no build tools, and does not run as root", () => {
  expect(readdirSync(inside(image, "."))).toEqual([
    "LICENSE",
    "dist",
    "node_modules",
    "package.json",
  ]);
  const has = (name: string) => existsSync(inside(image, `node_modules/${name}`));
  // The chart's test hook needs MQTT.js.
  expect(["mqtt", "esbuild", "typescript", "vitest", "@dunlin"].filter(has)).toEqual(["mqtt"]);
  expect(image.config.USER).toMatch(/^[1-9]\d*:/);
});

test("its command does the main job on the image's own Node and nats-server", async (context) => {
  const major = /^node:(\d+)/.exec(image.base)![1];
  expect(await run("node", ["--version"], { env: imageEnv })).toMatch(`v${major}.`);
  const [program, ...args] = JSON.parse(/\[.*/.exec(image.config.HEALTHCHECK!)![0]);
  const checkHealth = (port: number) =>
    run(program, args, { env: { ...imageEnv, DUNLIN_ADMIN_PORT: String(port) } });

  const command = [...entrypoint, ...JSON.parse(image.config.CMD!)];
  await expectMainJob(command, imageEnv, context, async (port) => void (await checkHealth(port)));
  expect(readdirSync(imageEnv.HOME!), "nothing was fetched").toEqual([]);
  expect(readdirSync(imageEnv.DUNLIN_DATA_DIR!)).not.toEqual([]);
});

test("it refuses to start with no authentication", async () => {
  const starting = run(entrypoint[0]!, ["start"], { env: imageEnv });
  await expect(starting).rejects.toThrow(/--allow-anonymous/);
});

test("the compose file's services carry a message between edges, and trace it", async (context) => {
  const { services } = parse(readFileSync(join(ROOT, "compose.yaml"), "utf8"), { merge: true });
  const network = loopbackNetwork();
  const addressOf = (name: string) => network(Object.keys(services).indexOf(name) + 1);
  const start = (name: string, [program, ...args]: string[], env: NodeJS.ProcessEnv) => {
    const child = new Child(name, program!, args, env);
    context.onTestFinished(async () => void (await child.kill()));
    return child;
  };

  const spans = await startCollector(addressOf("jaeger"), context);
  const [configFile, configMount] = services.nats.volumes[0].split(":");
  const config = readFileSync(join(ROOT, configFile), "utf8")
    .replace("0.0.0.0", addressOf("nats"))
    .replace(services.nats.volumes[1].split(":")[1], newFolder());
  const natsCommand = services.nats.command.map((word: string) =>
    word === configMount ? newFile("nats.conf", config) : word,
  );
  start("nats", natsCommand, imageEnv);

  const members = ["edge-1", "edge-2", "matcher"].map((name) => {
    const variables = Object.entries<string>(services[name].environment).map(([key, value]) => [
      key,
      value.replace(/\$\{\w+:-}/, "").replace(/(?<=\/\/)\w+/, addressOf),
    ]);
    const env = { ...imageEnv, ...Object.fromEntries(variables), DUNLIN_HOST: addressOf(name) };
    return start(name, [...entrypoint, ...services[name].command], env);
  });
  await Promise.all(members.map((member) => member.logged({ msg: "ready" })));
  await expectRoundTrip(
    `mqtt://${addressOf("edge-1")}:1883`,
    `ws://${addressOf("edge-2")}:8080/mqtt`,
  );
  await expect.poll(() => spans.join()).toContain("deliver");

  // Anyone who can reach them may connect.
  const published = Object.values<{ ports?: string[] }>(services).flatMap(
    ({ ports = [] }) => ports,
  );
  for (const port of published) expect(port).toMatch(/^127\.0\.0\.1:/);
});

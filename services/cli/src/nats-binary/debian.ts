import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { isNatsNewEnough } from "@dunlin/nats";
import { runProgram } from "../run-program.ts";
import type { Source } from "./source.ts";

const keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";

// Debian 12's own nats-server is too old, but the binaries of later suites run on it.
const trixieVersion = "2.10.27";

/** Debian's signed package, or undefined where apt is absent or is not Debian's. */
export async function debianSource(versionMin: string): Promise<Source | undefined> {
  const mirror = await findMirror().catch(() => undefined);
  if (!mirror) return undefined;
  const suite = isNatsNewEnough(trixieVersion, versionMin) ? "trixie" : "sid";
  return {
    name: `Debian's signed package (${suite})`,
    download: (folder, signal) => download(mirror, suite, folder, signal),
  };
}

async function findMirror(): Promise<string | undefined> {
  const system = await readFile("/etc/os-release", "utf8");
  if (!/^ID=debian$/m.test(system)) return undefined;
  const codename = /^VERSION_CODENAME=(\w+)$/m.exec(system)?.[1];
  // Labels tell Debian's archive from a vendor's, but a fresh container has not fetched them yet.
  return (
    (await firstMirror("Label: Debian")) ||
    (await firstMirror("--no-release-info", `Release: ${codename}`, "Component: main"))
  );
}

async function firstMirror(...filters: string[]): Promise<string | undefined> {
  const args = ["indextargets", "--format", "$(REPO_URI)", ...filters];
  return (await runProgram("apt-get", args)).stdout.split("\n")[0];
}

/** Needs no root and changes nothing on the system: all of apt's state is kept in `folder`. */
async function download(
  mirror: string,
  suite: string,
  folder: string,
  signal: AbortSignal,
): Promise<string> {
  const sources = join(folder, "sources.list");
  const config = join(folder, "apt.conf");
  await mkdir(join(folder, "lists"));
  await writeFile(sources, `deb [signed-by=${keyring} target=Packages] ${mirror} ${suite} main\n`);
  await writeFile(
    config,
    `Dir::Etc::sourcelist "${sources}";
     Dir::Etc::sourceparts "-";
     Dir::State::lists "${folder}/lists";
     Dir::Cache "${folder}";
     APT::Default-Release "";
     APT::Update::Error-Mode "any";
     #clear APT::Update::Pre-Invoke;
     #clear APT::Update::Post-Invoke;
     #clear APT::Update::Post-Invoke-Success;\n`,
  );

  const options = { cwd: folder, signal };
  await runProgram("apt-get", ["-qq", "-c", config, "update"], options);
  await runProgram("apt-get", ["-qq", "-c", config, "download", `nats-server/${suite}`], options);
  const packages = (await readdir(folder)).filter((name) => name.endsWith(".deb"));
  await runProgram("dpkg-deb", ["--extract", ...packages, "unpacked"], options);
  return join(folder, "unpacked/usr/sbin/nats-server");
}

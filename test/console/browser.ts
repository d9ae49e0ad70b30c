import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { type Browser, chromium, type Locator, type Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { LOOPBACK } from "../support/ports.ts";
import { PATIENCE_MS } from "../support/until.ts";

/** A folder for pictures of the states that the tests pass through. */
export const SCREENSHOTS = process.env.TEST_CONSOLE_SCREENSHOTS;

/**
 * The API's refusals and an edge's outage, which the page is meant to meet. An outage can also
 * catch the icon, which Chromium asks for again some time after each change of address.
 */
const EXPECTED_ERROR = /^Failed to load resource: (.*\/api\/|net::ERR_.*\/icon\.svg$)/;

/** A name that Chromium takes for loopback, for a console that a proxy serves. */
export const PROXY_HOST = "console.test";

type Params = Record<string, string>;

/** One tab of the console. Any script error, policy violation or foreign request fails the test. */
export class Tab {
  readonly requests: URL[] = [];
  faults: string[] = [];

  constructor(
    readonly page: Page,
    readonly origin: string,
    readonly path = "/",
  ) {
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => this.faults.push(String(error.stack)));
    page.on("console", (message) => {
      if (message.type() !== "error") return;
      const error = `${message.text()} at ${message.location().url}`;
      if (!EXPECTED_ERROR.test(error)) this.faults.push(error);
    });
    page.on("request", (request) => {
      const url = new URL(request.url());
      this.requests.push(url);
      if (url.origin !== origin) this.faults.push(`requested ${url}`);
    });
  }

  async go(page: string, params: Params = {}): Promise<void> {
    await this.page.goto(`${this.origin}${this.path}#/${page}?${new URLSearchParams(params)}`);
  }

  /** Forgets the faults so far that match. */
  forgive(pattern: RegExp): void {
    this.faults = this.faults.filter((fault) => !pattern.test(fault));
  }

  card(name: string): Locator {
    return this.page.getByRole("region", { name, exact: true });
  }

  link(name: string): Locator {
    return this.page.getByRole("link", { name, exact: true });
  }

  button(name: string): Locator {
    return this.page.getByRole("button", { name, exact: true });
  }

  field(name: string): Locator {
    return this.page.getByLabel(name, { exact: true });
  }

  /** The value under a name in a list of facts or figures. */
  fact(name: string): Promise<string> {
    return this.page.locator(`dt:text-is("${name}") + dd`).innerText();
  }

  /** Presses the button that asks a question, and then the one that confirms it. */
  async confirm(verb: string): Promise<void> {
    await this.button(verb).click();
    await this.page.getByRole("dialog").getByRole("button", { name: verb }).click();
  }

  sees(text: string | RegExp): Promise<void> {
    return this.page.getByText(text).filter({ visible: true }).first().waitFor();
  }

  isLive(): Promise<void> {
    return this.sees(/^Live$/);
  }

  /** Presses Tab until the target has the focus. */
  async tabTo(target: Locator): Promise<void> {
    await target.waitFor();
    for (let presses = 0; !(await hasFocus(target)); presses++) {
      expect(presses, `presses of Tab to reach ${target}`).toBeLessThan(40);
      await this.page.keyboard.press("Tab");
    }
  }

  async screenshot(name: string): Promise<void> {
    if (SCREENSHOTS === undefined) return;
    for (const colorScheme of ["dark", "light"] as const) {
      await this.page.emulateMedia({ colorScheme });
      const path = join(SCREENSHOTS, `${name}-${colorScheme}.png`);
      await this.page.screenshot({ path, animations: "disabled" });
    }
  }
}

export function hasFocus(target: Locator): Promise<boolean> {
  return target.evaluate((element) => element.matches(":focus"));
}

/** The cells of a table's body, as they read. */
export function rowsOf(within: Locator): Promise<string[][]> {
  return within
    .locator("tbody tr")
    .evaluateAll((rows) =>
      rows.map((row) => [...row.children].map((cell) => cell.textContent!.trim())),
    );
}

/** Runs in the page: how many separate stretches of its first line a chart's card has painted. */
export function countStretches(card: Element): number {
  const canvas = card.querySelector("canvas");
  if (!canvas?.width) return 0;
  const { width, height } = canvas;
  const { data } = canvas.getContext("2d")!.getImageData(0, 0, width, height);
  const colour = getComputedStyle(card.querySelector(".legend i")!).backgroundColor;
  const wanted = colour.match(/\d+/g)!.map(Number);
  const columns = Array<string>(width).fill(" ");
  for (let at = 0; at < data.length; at += 4) {
    const isLine = wanted.every((value, channel) => Math.abs(data[at + channel]! - value) < 12);
    if (isLine && data[at + 3]! > 100) columns[(at / 4) % width] = "-";
  }
  return columns.join("").match(/-+/g)?.length ?? 0;
}

interface Site {
  readonly adminPort: number;
  readonly host?: string;
  readonly path?: string;
}

/** Runs Chromium for the enclosing file, and returns the way to open a process's console in it. */
export function usingBrowser(): (at: Site) => Promise<Tab> {
  let browser: Browser;
  beforeAll(async () => void (browser = await launchChromium()));
  afterAll(() => browser?.close());

  return async ({ adminPort, host = LOOPBACK, path }) => {
    const page = await browser.newPage({ locale: "en-GB", viewport: { width: 1360, height: 860 } });
    const tab = new Tab(page, `http://${host}:${adminPort}`, path);
    onTestFinished(async ({ task }) => {
      if (task.result?.state === "fail") console.error(await page.locator("body").innerText());
      await page.close();
      expect([...new Set(tab.faults)]).toEqual([]);
    });
    return tab;
  };
}

function launchChromium(): Promise<Browser> {
  const names = `--host-resolver-rules=MAP ${PROXY_HOST} ${LOOPBACK}`;
  const args = ["--disable-gpu", "--disable-quic", "--no-proxy-server", names];
  return chromium.launch({ executablePath: findProgram("chromium"), args });
}

export function findProgram(...names: string[]): string {
  const script = names.map((name) => `command -v ${name}`).join(" || ");
  try {
    return execFileSync("sh", ["-c", script], { encoding: "utf8" }).trim();
  } catch {
    throw new Error(`The console's tests need \`${names[0]}\` on the PATH.`);
  }
}

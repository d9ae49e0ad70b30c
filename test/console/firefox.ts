// Playwright needs its own build of Firefox, or a newer one than Debian's. Puppeteer drives that one.
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { launch, type Page } from "puppeteer-core";
import { expect, onTestFinished } from "vitest";
import { LOOPBACK } from "../support/ports.ts";
import { PATIENCE_MS } from "../support/until.ts";
import { findProgram } from "./browser.ts";

/** A page in a Firefox of this test's own. Any script error or policy violation fails the test. */
export async function openFirefox(): Promise<Page> {
  // Whatever Firefox asks of other hosts goes to this proxy, which hangs up.
  const deadEnd = createServer((socket) => socket.destroy()).listen(0, LOOPBACK);
  await once(deadEnd, "listening");
  onTestFinished(() => void deadEnd.close());
  const { port } = deadEnd.address() as AddressInfo;
  const browser = await launch({
    browser: "firefox",
    executablePath: findProgram("firefox-esr", "firefox"),
    defaultViewport: { width: 1360, height: 860 },
    timeout: PATIENCE_MS,
    extraPrefsFirefox: {
      "network.proxy.type": 1,
      "network.proxy.http": LOOPBACK,
      "network.proxy.http_port": port,
      "network.proxy.ssl": LOOPBACK,
      "network.proxy.ssl_port": port,
      "network.proxy.allow_bypass": false,
      "network.proxy.failover_direct": false,
      "network.dns.disabled": true,
      "network.trr.mode": 5,
      "network.captive-portal-service.enabled": false,
    },
  });
  onTestFinished(() => browser.close());

  const page = await browser.newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  await page.evaluateOnNewDocument(() =>
    addEventListener("securitypolicyviolation", (event) => console.error(event.effectiveDirective)),
  );
  onTestFinished(() => expect(faults).toEqual([]));
  return page;
}

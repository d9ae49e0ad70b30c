import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { Routes } from "@dunlin/telemetry";

/** Beside the bundle. */
const FOLDER = new URL("console/", import.meta.url);

/** Each has a route of its own, so no request ever names a path on the disk. */
const TYPES = {
  "index.html": "text/html",
  "console.js": "text/javascript",
  "console.css": "text/css",
  "icon.svg": "image/svg+xml",
  "licences.txt": "text/plain",
};

const POLICY = [
  "default-src 'none'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // The browser then refuses to parse any string as markup, whoever asks it to.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
];

/** The files hold nothing of the cluster's, so they need no token. The API that they call does. */
export function consoleRoutes(): Routes {
  const routes = new Routes();
  for (const [name, type] of Object.entries(TYPES)) {
    routes.get(name === "index.html" ? "/" : `/${name}`, async (context) => {
      const text = await readFile(new URL(name, FOLDER), "utf8");
      return context.body(text, 200, {
        "content-type": `${type}; charset=utf-8`,
        "content-security-policy": policyFor(type === "text/html" ? text : ""),
      });
    });
  }
  return routes;
}

/** The page has one inline script, which must run where no other file can be found. */
function policyFor(html: string): string {
  const script = /<script>(.*?)<\/script>/s.exec(html)?.[1];
  const digest = script && createHash("sha256").update(script).digest("base64");
  return [...POLICY, `script-src 'self'${digest ? ` 'sha256-${digest}'` : ""}`].join("; ");
}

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
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // The browser then refuses to parse any string as markup, whoever asks it to.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

/** The files hold nothing of the cluster's, so they need no token. The API that they call does. */
export function consoleRoutes(): Routes {
  const routes = new Routes();
  for (const [name, type] of Object.entries(TYPES)) {
    const headers = { "content-type": `${type}; charset=utf-8`, "content-security-policy": POLICY };
    routes.get(name === "index.html" ? "/" : `/${name}`, async (context) =>
      context.body(await readFile(new URL(name, FOLDER)), 200, headers),
    );
  }
  return routes;
}

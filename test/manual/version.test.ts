import { expect, test } from "vitest";
import { version } from "../../package.json" with { type: "json" };
import { read } from "./pages.ts";

const IMAGE_TAG = /\bdunlin:(\d[\d.]*)/g;

test.for([
  ["CHANGELOG.md", /^# Changelog\n.*?^## (\d\S*)/gms],
  ["package-lock.json", /"name": "dunlin",\s+"version": "(.*)"/g],
  ["deploy/k8s/Chart.yaml", /^(?:version|appVersion): (.*)/gm],
  ["Dockerfile", /image\.version=(.*)/g],
  ["compose.yaml", IMAGE_TAG],
  ["docs/install.md", IMAGE_TAG],
  ["docs/kubernetes.md", IMAGE_TAG],
  ["docs/events.md", /dunlin version ([\d.]+)/g],
] as const)("%s names the package's version", ([path, pattern]) => {
  const named = [...read(path).matchAll(pattern)].map(([, each]) => each);
  expect(new Set(named)).toEqual(new Set([version]));
});

test.for(["README.md", "docs/install.md"])("%s recommends the image's Node", (page) => {
  const [, major] = /^FROM node:(\d+)/m.exec(read("Dockerfile"))!;
  expect(read(page)).toContain(`Node ${major}`);
});

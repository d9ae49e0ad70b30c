import type { JSX } from "preact";

const paths = {
  overview: "M2 10h3.5l2.5-6 4 12 2.5-6H18",
  clients: "M6 6h8v8H6zM8 3v3m4-3v3M8 14v3m4-3v3M3 8h3m-3 4h3m8-4h3m-3 4h3",
  topics: "M3 4h8M5 4v12h3m-3-6h3m3 0h6m-6 6h6",
  live: "M7 7a4.2 4.2 0 0 0 0 6m6-6a4.2 4.2 0 0 1 0 6M4.5 4.5a7.8 7.8 0 0 0 0 11m11-11a7.8 7.8 0 0 1 0 11M10 10h0",
  groups: "M10 3l7 3.5-7 3.5-7-3.5zM3 10l7 3.5 7-3.5M3 13.5l7 3.5 7-3.5",
  "fan-out": "M2 10h16M5 10c5 0 3-6 8-6h5M5 10c5 0 3 6 8 6h5",
  store: "M4 5c0-2.7 12-2.7 12 0s-12 2.7-12 0v10c0 2.7 12 2.7 12 0V5M4 10c0 2.7 12 2.7 12 0",
  connectors: "M7 2.5V6m6-3.5V6M5 6h10v3a5 5 0 0 1-10 0zM10 14v3.5",
  devices: "M3 5h14v10H3zM6 8.5h2.5v3H6zM11.5 8.5H14m-2.5 3H14",
  bans: "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14M5 5l10 10",
  audit: "M5 3h10v14H5zM8 7h4m-4 3h4m-4 3h2",
  chevron: "M8 5l5 5-5 5",
};

export function Icon({ name }: { name: keyof typeof paths }): JSX.Element {
  return (
    <svg class="icon" viewBox="0 0 20 20" aria-hidden="true">
      <path d={paths[name]} />
    </svg>
  );
}

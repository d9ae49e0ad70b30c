import { QueryClient, QueryClientProvider } from "@tanstack/preact-query";
import { render } from "preact";
import { App } from "./shell/app.tsx";

// The edge may be on this machine, so it is asked even when the browser is offline.
const always = { networkMode: "always", gcTime: 0 } as const;
const client = new QueryClient({
  defaultOptions: { queries: { ...always, refetchOnWindowFocus: false }, mutations: always },
});

render(
  <QueryClientProvider client={client}>
    <App />
  </QueryClientProvider>,
  document.body,
);

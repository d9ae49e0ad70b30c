// Node's `fetch` cannot be told which certificates to trust, so the commands use `node:https`.
import { request as plainRequest, type IncomingMessage } from "node:http";
import { request as secureRequest, type RequestOptions } from "node:https";

/** How to check an admin port's certificate, if not by the system's authorities. */
export type Trust = Pick<RequestOptions, "ca" | "checkServerIdentity" | "allowPartialTrustChain">;

/** Resolves once the answer's headers have come. It follows no redirect. */
export function sendRequest(
  url: string,
  options: Trust & Pick<RequestOptions, "method" | "headers">,
  answerMsMax: number,
  body?: string,
): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    const request = (url.startsWith("https:") ? secureRequest : plainRequest)(url, options);
    const timer = setTimeout(() => request.destroy(new Error("no answer came")), answerMsMax);
    const onResponse = (response: IncomingMessage): void => {
      clearTimeout(timer);
      resolve(response);
    };
    const onError = (error: Error): void => {
      clearTimeout(timer);
      reject(error);
    };
    request.on("response", onResponse).on("error", onError).end(body);
  });
}

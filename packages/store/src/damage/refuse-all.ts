import { encodeResults, OutputWriter, RequestReader, type Result } from "@dunlin/wire";
import { REFUSED } from "../owner/commands.ts";

/** The answer to an edge's batch from a partition that can store nothing. */
export function refuseAll(batch: Buffer): Buffer {
  const [requests, results] = [new RequestReader(batch), new Map<number, Result>()];
  const refuse = (): void => void results.set(results.size, REFUSED);
  const ignore = (): void => {};
  requests.readAll({
    onAppend: refuse,
    onRelease: refuse,
    onRetain: refuse,
    onCommand: refuse,
    onInvalidCommand: refuse,
    onFinish: ignore,
    onFlow: ignore,
  });
  const outputs = new OutputWriter();
  outputs.answer(requests.header.number, encodeResults(results));
  return outputs.take();
}

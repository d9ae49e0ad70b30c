// Once its disk has been full, 2.15 answers no write to a stream until the server is restarted. It
// does give the reason to a deletion, so we ask it to delete an entry that cannot exist.
import { StoreRefusal } from "@dunlin/store";
import { codes, hasCode, isDiskFull } from "./errors.ts";
import type { JetStream } from "./jetstream.ts";

const SUSPECT_AFTER_MS = 300;

/** Settles as the write does, or with the reason why the server will never answer it. */
export function unlessSilenced<T>(
  jetStream: JetStream,
  stream: string,
  write: Promise<T>,
): Promise<T> {
  return new Promise((resolve, reject) => {
    const onError = (cause: Error): void => {
      if (isDiskFull(cause.message)) reject(new StoreRefusal(cause.message, { cause }));
      // Behind a leaf node, a write to a stream that is gone meets silence too.
      else if (hasCode(cause, codes.noStream)) reject(cause);
    };
    const timer = jetStream.scope.after(SUSPECT_AFTER_MS, () => {
      deleteNothing(jetStream, stream).catch(onError);
    });
    write.finally(() => timer.cancel()).then(resolve, reject);
  });
}

async function deleteNothing(jetStream: JetStream, stream: string): Promise<void> {
  // A replica could take a deletion past its end for a sign that it had lost entries.
  if ((await jetStream.streamInfo(stream)).config.num_replicas > 1) return;
  await jetStream.call(`STREAM.MSG.DELETE.${stream}`, {
    seq: Number.MAX_SAFE_INTEGER,
    no_erase: true,
  });
}

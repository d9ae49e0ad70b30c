import { ReasonCode } from "@dunlin/protocol";
import type { MqttConfig } from "../../config/connector.ts";
import { type Client, ConnectRefusal, type Dialect, HangUp } from "./client.ts";

/** Connects in the best dialect that the broker speaks. */
export class Dialer {
  readonly #dialects: readonly Dialect[];
  #last: Dialect | undefined;

  constructor(
    version: MqttConfig["version"],
    private readonly open: (dialect: Dialect, isTrial: boolean) => Client,
  ) {
    const older: Dialect[] = ["bridge", "3.1.1"];
    this.#dialects = version === "5" ? ["5"] : version === "3.1.1" ? older : ["5", ...older];
  }

  async dial(): Promise<Client> {
    let isInDoubt = false;
    for (const dialect of this.#dialects) {
      // Some brokers hang up on a version that they lack, but so does a proxy whose broker is starting.
      // So an older dialect is kept only if it is the outcome twice running.
      const isTrial = isInDoubt && dialect !== this.#last;
      const client = this.open(dialect, isTrial);
      try {
        await client.accepted();
      } catch (error) {
        const isRefused =
          error instanceof ConnectRefusal && error.code === ReasonCode.UnsupportedProtocolVersion;
        if (dialect === this.#dialects.at(-1) || !(isRefused || error instanceof HangUp))
          throw error;
        isInDoubt ||= !isRefused;
        continue;
      }
      this.#last = dialect;
      if (!isTrial) return client;
      client.close();
      await client.ended.catch(() => {});
      break;
    }
    return this.dial();
  }
}

import { ReasonCode } from "@dunlin/protocol";
import type { MqttConfig } from "../../config/connector.ts";
import { type Client, ConnectRefusal, type Dialect, HangUp } from "./client.ts";

/** Connects in the best dialect that the broker speaks. */
export class Dialer {
  readonly #dialects: readonly Dialect[];
  #last: Dialect | undefined;

  constructor(
    version: MqttConfig["version"],
    private readonly open: (dialect: Dialect) => Client,
  ) {
    const older: Dialect[] = ["bridge", "3.1.1"];
    this.#dialects = version === "5" ? ["5"] : version === "3.1.1" ? older : ["5", ...older];
  }

  async dial(): Promise<Client> {
    let isInDoubt = false;
    for (const dialect of this.#dialects) {
      const client = this.open(dialect);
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
      const isConfirmed = !isInDoubt || dialect === this.#last;
      this.#last = dialect;
      if (isConfirmed) return client;
      // Some brokers hang up on a version that they lack, but so does a proxy whose broker is starting.
      client.close();
      await client.ended.catch(() => {});
      break;
    }
    return this.dial();
  }
}

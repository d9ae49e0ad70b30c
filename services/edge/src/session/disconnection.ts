import type { Disconnect } from "@dunlin/wire";

export const CLIENT_DISCONNECT = "client_disconnect";
export const CONNECTION_LOST = "connection_lost";

/** How a connection ended. */
export interface Disconnection {
  /** One of the two above, or the name of the reason code with which we ended it. */
  readonly reason: string;
  readonly cause: string;
  readonly keepsWill: boolean;
  /** Set if DISCONNECT changed it. */
  readonly sessionExpirySeconds?: number;
}

/** For a connection that ended with its edge. The time is when that was noticed. */
export function lossOfEdge(atMs: number): Disconnect {
  return ["edge_lost", "its edge was lost", atMs];
}

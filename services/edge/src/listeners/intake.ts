import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { Identity } from "@dunlin/access";
import type { Message } from "@dunlin/protocol";
import type { Transfers } from "../delivery/transfers.ts";
import type { Peer } from "../mqtt/admit.ts";
import type { Published } from "../publish/publisher.ts";

/** Where the listeners hand what they receive. A new one is made each time the edge joins the cluster. */
export interface Intake {
  readonly packetBytesMax: number;
  readonly transfers: Transfers;
  accept(socket: Duplex, peer: Peer): void;
  /** For a client that has no session. Resolves when a PUBACK would be sent. */
  publishFor(identity: Identity, message: Message, traceparent?: string): Promise<Published>;
}

/** A layer of a listener: it takes a socket, and hands it to the next when its part is done. */
export type Stage = (socket: Socket, peer: Peer) => void;

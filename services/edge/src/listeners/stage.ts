import type { Socket } from "node:net";
import type { Peer } from "../mqtt/admit.ts";

/** A layer of a listener: it takes a socket, and hands it to the next when its part is done. */
export type Stage = (socket: Socket, peer: Peer) => void;

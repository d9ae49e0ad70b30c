import { EventEmitter } from "node:events";
import type { Duplex } from "node:stream";
import type { Clock, Random } from "@dunlin/runtime";

export interface SocketOptions {
  readonly random: Random;
  readonly latencyMsMax: number;
  /** Once this much is unread, the writer is told to wait. */
  readonly bufferBytes: number;
  /** How often a read ends in the middle of what has come. */
  readonly splitChance: number;
}

/** One end of a TCP connection, with as much of a Duplex as the edge and the clients use. */
export class SimSocket extends EventEmitter {
  allowHalfOpen = false;
  destroyed = false;
  writable = true;
  writableNeedDrain = false;
  /** Always, since writes cost nothing here. */
  readonly writableCorked = 1;
  #peer!: SimSocket;
  #unread: Buffer = Buffer.alloc(0);
  /** What follows the unread bytes, if the peer has stopped sending. */
  #ending: "end" | "reset" | undefined;
  #hasEnded = false;
  #isPaused = false;
  #isReadDue = false;
  readonly #clock: Clock;
  readonly #options: SocketOptions;

  private constructor(clock: Clock, options: SocketOptions) {
    super();
    this.#clock = clock;
    this.#options = options;
  }

  /** Each end hears of things by its own clock, so a frozen or dead process hears nothing. */
  static pair(client: Clock, server: Clock, options: SocketOptions) {
    const ends = [new SimSocket(client, options), new SimSocket(server, options)] as const;
    [ends[0].#peer, ends[1].#peer] = [ends[1], ends[0]];
    return ends as readonly SimSocket[] as [SimSocket & Duplex, SimSocket & Duplex];
  }

  get writableLength(): number {
    return Math.max(this.#peer.#unread.length - this.#options.bufferBytes, 0);
  }

  write(bytes: Buffer): boolean {
    const peer = this.#peer;
    if (!this.writable) return false;
    if (peer.destroyed) {
      this.#hear("reset");
      return true;
    }
    peer.#unread = Buffer.concat([peer.#unread, bytes]);
    peer.#readSoon();
    this.writableNeedDrain ||= this.writableLength > 0;
    return !this.writableNeedDrain;
  }

  end(): void {
    this.writable = false;
    this.#peer.#hear("end");
    if (this.#hasEnded) this.destroy();
  }

  /** As with TCP, closing with input unread resets the connection. */
  destroy(): void {
    if (this.destroyed) return;
    this.destroyed = true;
    this.writable = false;
    this.#peer.#hear(this.#unread.length > 0 ? "reset" : "end");
    this.#clock.nextTurn(() => this.emit("close"));
  }

  pause(): void {
    this.#isPaused = true;
  }

  resume(): void {
    this.#isPaused = false;
    this.#readSoon();
  }

  #hear(ending: "end" | "reset"): void {
    if (this.#ending !== "reset") this.#ending = ending;
    this.#readSoon();
  }

  #readSoon(): void {
    if (this.#isReadDue || this.destroyed) return;
    this.#isReadDue = true;
    const { random, latencyMsMax } = this.#options;
    this.#clock.after(random.fraction() * latencyMsMax, () => {
      this.#isReadDue = false;
      if (!this.#isPaused && !this.destroyed) this.#read();
    });
  }

  #read(): void {
    if (this.#unread.length > 0) return this.#readData();
    if (this.#ending === "reset") return this.destroy();
    if (this.#ending === undefined || this.#hasEnded) return;
    this.#hasEnded = true;
    this.emit("end");
    if (!this.allowHalfOpen || !this.writable) this.destroy();
  }

  #readData(): void {
    const { random, splitChance } = this.#options;
    const [all, peer] = [this.#unread, this.#peer];
    const share = random.fraction() < splitChance ? random.fraction() : 1;
    const size = Math.max(Math.ceil(all.length * share), 1);
    this.#unread = all.subarray(size);
    if (this.#unread.length > 0 || this.#ending !== undefined) this.#readSoon();
    if (peer.writableNeedDrain && peer.writableLength === 0) {
      peer.writableNeedDrain = false;
      peer.#clock.nextTurn(() => peer.destroyed || peer.emit("drain"));
    }
    this.emit("data", all.subarray(0, size));
  }
}

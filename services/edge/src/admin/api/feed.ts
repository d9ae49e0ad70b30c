import { Readable } from "node:stream";

/** What may wait for a slow reader, and how much it is sent. Past either, events are counted. */
const WAITING_BYTES_MAX = 1024 * 1024;
const EVENTS_A_SECOND_MAX = 1000;
const ALIVE_SECONDS = 3;

/** A live stream of JSON lines. Its reader can never hold up the broker, or grow its memory. */
export class Feed extends Readable {
  private isOpen = false;
  private skipped = 0;
  private eventsThisSecond = 0;
  private seconds = 0;

  /** It ends when the signal aborts. `censor` gives what the reader may see of an event. */
  constructor(
    signal: AbortSignal,
    private readonly censor = (event: object): unknown => event,
  ) {
    super({ signal });
    this.on("error", () => {}); // only that abort, which may come before there is a reader
    const timer = setInterval(() => this.tick(), 1000).unref();
    this.onClose(() => clearInterval(timer));
  }

  onClose(listener: () => void): void {
    if (this.destroyed) listener();
    else this.once("close", listener);
  }

  open(): void {
    this.isOpen = true;
    this.pushLine({ type: "ready" });
  }

  /** Sends a message's event, or counts it as skipped. */
  send(build: () => object): void {
    if (this.isOpen && !this.offer(build)) this.skip(1);
  }

  /** False if there is no room for the event, which is then not built. */
  offer(build: () => object): boolean {
    if (!this.isOpen || this.isFull || this.eventsThisSecond++ >= EVENTS_A_SECOND_MAX) return false;
    this.pushLine(build());
    return true;
  }

  skip(messageCount: number): void {
    this.skipped += messageCount;
  }

  override _read(): void {}

  private get isFull(): boolean {
    return this.readableLength >= WAITING_BYTES_MAX;
  }

  private tick(): void {
    this.eventsThisSecond = 0;
    if (!this.isOpen || this.isFull) return;
    if (this.skipped > 0) this.pushLine({ type: "skipped", count: this.skipped });
    this.skipped = 0;
    if (++this.seconds % ALIVE_SECONDS === 0) this.pushLine({ type: "alive" });
  }

  private pushLine(event: object): void {
    this.push(`${JSON.stringify(this.censor(event))}\n`);
  }
}

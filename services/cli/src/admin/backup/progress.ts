import { size } from "../commands/terminal.ts";

const TERMINAL_INTERVAL_MS = 200;
/** A log gets a line each time, so it gets few. */
const LOG_INTERVAL_MS = 5000;

/** One step of a long command, on standard error. Its total is an estimate, since the store may change. */
export class Progress {
  private bytes = 0;
  private shownAtMs = performance.now();

  constructor(
    private readonly verb: string,
    private readonly totalBytes: number,
    private readonly output: Pick<NodeJS.WriteStream, "isTTY" | "write"> = process.stderr,
  ) {}

  readonly add = (bytes: number): void => {
    this.bytes += bytes;
    const intervalMs = this.output.isTTY ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS;
    if (performance.now() - this.shownAtMs < intervalMs) return;
    this.shownAtMs = performance.now();
    const percent = Math.min(Math.floor((100 * this.bytes) / (this.totalBytes || 1)), 99);
    this.show(`${size(this.bytes)} of about ${size(this.totalBytes)} (${percent}%)`, "\r");
  };

  end(): void {
    this.show(`${size(this.bytes)} (100%)`, "\n");
  }

  private show(amount: string, terminalEnd: string): void {
    const line = `${this.verb}: ${amount}`;
    this.output.write(this.output.isTTY ? `\x1b[K${line}${terminalEnd}` : `${line}\n`);
  }
}

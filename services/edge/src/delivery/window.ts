import type { Connect } from "@dunlin/protocol";

/** What Mosquitto sends, and so what small devices are built to survive. */
const INITIAL_SIZE = 20;

/**
 * How many QoS 1 and 2 messages a client may have unacknowledged. Before MQTT 5 a client cannot say,
 * so its window starts small, and grows to what it has shown that it can acknowledge in one tick.
 */
export class Window {
  size: number;
  readonly sizeMax: number;
  private acknowledgedThisTick = 0;

  constructor(
    { version, receiveMaximum }: Pick<Connect, "version" | "receiveMaximum">,
    inflightMax: number,
  ) {
    this.sizeMax = Math.min(receiveMaximum, inflightMax);
    this.size = version === 5 ? this.sizeMax : Math.min(INITIAL_SIZE, this.sizeMax);
  }

  onAcknowledged(): void {
    if (++this.acknowledgedThisTick > this.size && this.size < this.sizeMax) this.size++;
  }

  onTick(): void {
    this.acknowledgedThisTick = 0;
  }
}

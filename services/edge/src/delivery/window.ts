import type { Connect } from "@dunlin/protocol";

/** What Mosquitto sends, and so what small devices are built to survive. */
const INITIAL_SIZE = 20;

/**
 * How many QoS 1 and 2 messages a client may have unacknowledged. Before MQTT 5 a client cannot say,
 * so its window starts small, and doubles whenever it acknowledges a whole window within one tick.
 * A distant client that keeps up does that too, since its acknowledgements come together.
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
    if (++this.acknowledgedThisTick < this.size) return;
    this.acknowledgedThisTick = 0;
    this.size = Math.min(this.size * 2, this.sizeMax);
  }

  onTick(): void {
    this.acknowledgedThisTick = 0;
  }
}

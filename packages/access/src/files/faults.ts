import { StartupError } from "@dunlin/runtime";

/** The message is also a line of the log, and a part of the broker's status. */
const SHOWN_MAX = 100;

class FaultList extends StartupError {
  constructor(readonly messages: readonly string[]) {
    const hiddenCount = messages.length - SHOWN_MAX;
    const rest = hiddenCount > 0 ? [`And ${hiddenCount} more.`] : [];
    super([...messages.slice(0, SHOWN_MAX), ...rest].join("\n"));
  }
}

/** Gathers what is wrong with some files, so that one run reports it all, a line for each. */
export class Faults {
  readonly #messages = new Set<string>();

  add(error: StartupError): void {
    const messages = error instanceof FaultList ? error.messages : [error.message];
    for (const message of messages) this.#messages.add(message);
  }

  /** Undefined if the work throws a StartupError, which is kept. */
  attempt<T>(work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof StartupError)) throw error;
      return void this.add(error);
    }
  }

  throwIfAny(): void {
    if (this.#messages.size > 0) throw new FaultList([...this.#messages]);
  }
}

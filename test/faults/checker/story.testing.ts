import { History, type Connection, type Death, type Fault, type Message } from "../history.ts";

/** Writes a history by hand. Each step comes a millisecond after the last. */
export class Story {
  readonly history = new History();
  #nowMs = 0;
  readonly publisher = this.connect("pub", { isPersistent: true });

  now(): number {
    return ++this.#nowMs;
  }

  connect(client: string, more: Partial<Connection> = {}): Connection {
    const id = `${client}#${this.history.connections.length + 1}`;
    const times = { openedAtMs: this.now(), acceptedAtMs: this.now() };
    const session = { session: id, isPersistent: false, sessionPresent: false };
    return add(this.history.connections, {
      id,
      client,
      edge: "edge1",
      ...session,
      ...times,
      ...more,
    });
  }

  resume({ client, session }: Connection): Connection {
    return this.connect(client, { session, isPersistent: true, sessionPresent: true });
  }

  end(connection: Connection, endedBy: Connection["endedBy"], reasonCode?: number): void {
    const saidDisconnect = endedBy === "disconnect";
    Object.assign(connection, { endedBy, reasonCode, saidDisconnect, endedAtMs: this.now() });
  }

  subscribe(client: string, more: Partial<Connection> = {}, filter = "data/#", group?: string) {
    const connection = this.connect(client, more);
    const { session } = connection;
    const times = { requestedAtMs: this.now(), grantedAtMs: this.now() };
    this.history.subscriptions.push({ session, client, filter, group, ...times });
    return connection;
  }

  members(more: Partial<Connection> = {}): [Connection, Connection] {
    const join = (client: string) => this.subscribe(client, more, "data/#", "group");
    return [join("one"), join("other")];
  }

  publish(more: Partial<Message> = {}): Message {
    const number = this.history.messages.length;
    return add(this.history.messages, {
      id: `pub:${number}`,
      publisher: "pub",
      number,
      topic: "data/a",
      qos: 1,
      retain: false,
      sentOn: [this.publisher.id],
      sentAtMs: this.now(),
      acknowledgedAtMs: this.now(),
      ...more,
    });
  }

  deliver(to: Connection, ...messages: Message[]): void {
    for (const message of messages) this.#hand(to, message);
  }

  replay(to: Connection, message: Message) {
    return Object.assign(this.#hand(to, message), { isReplay: true });
  }

  deliverWill(to: Connection, { id, client }: Connection) {
    return this.#hand(to, { id, topic: `status/${client}`, qos: 1 });
  }

  /** A fault of NATS, unless it has a target. It lasts to the end of the story. */
  fault(target?: string, cause?: Death["cause"]): Fault {
    const struckAtMs = this.now();
    if (target && cause) this.history.deaths.push({ process: target, cause, atMs: this.now() });
    return add(this.history.faults, { kind: "fault", targets: target ? [target] : [], struckAtMs });
  }

  #hand(to: Connection, { id, topic, qos }: Pick<Message, "id" | "topic" | "qos">) {
    const delivery = { connection: to.id, payload: id, topic, qos, isReplay: false };
    return add(this.history.deliveries, { ...delivery, atMs: this.now() });
  }
}

function add<T>(list: T[], item: NoInfer<T>): T {
  list.push(item);
  return item;
}

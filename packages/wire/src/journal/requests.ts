// What an edge asks of a partition's owner. An edge numbers its batches, and sends those that are
// unanswered again to each new owner. The journal keeps the highest number, so each lands once.
import { z } from "zod";
import { ByteReader, ByteWriter, type Message } from "@dunlin/protocol";
import { dropSchema } from "../drops.ts";
import { FormatError } from "../format.ts";
import { assigneeSchema, groupSchema, sessionSchema, subscriptionSchema } from "../stored.ts";
import {
  readJson,
  readOptions,
  readOrigin,
  writeJson,
  writeOptions,
  writeOrigin,
  writeParcel,
  type DeliveryOptions,
  type Origin,
  type Stamp,
} from "./fields.ts";

const Kind = { Append: 0, Finish: 1, Release: 2, Retain: 3, Command: 4, Flow: 5 } as const;

export const INBOX_OVERFLOWS = ["drop-newest", "drop-oldest", "end-session", "refuse"] as const;

/** These are settings of the edges, so each batch carries them. */
export interface InboxLimits {
  readonly inboxBytesMax: number;
  readonly inboxOverflow: (typeof INBOX_OVERFLOWS)[number];
}

export const Priority = {
  Ordinary: 0,
  /** Nobody could be told of a refusal, as with a will, so it may use the room kept in reserve. */
  Reserve: 1,
  /** It has been acknowledged already, so it also goes into an inbox that is full. */
  Owed: 2,
} as const;

/** A session's inbox is named by its number, and a group's by the group's key. */
export type InboxName = number | string;

export interface InboxRecipient {
  readonly inbox: InboxName;
  readonly options: DeliveryOptions;
}

const text = z.string();
const count = z.number().nonnegative();
const of = <Name extends string>(name: Name): z.ZodObject<{ name: z.ZodLiteral<Name> }> =>
  z.object({ name: z.literal(name) });

/** The requests that are too rare to need a layout of their own. A null record removes. */
const commandSchema = z.discriminatedUnion("name", [
  // Each of these two applies only if the record is still at that revision (0: absent).
  of("saveSession").extend({ key: text, revision: count, record: sessionSchema.nullable() }),
  of("saveGroup").extend({ key: text, revision: count, record: groupSchema.nullable() }),
  of("saveSubscription").extend({ inbox: count, text, record: subscriptionSchema.nullable() }),
  /** Keeps a replayed message, in base64, for as long as the session's record lists its packet id. */
  of("keepCopy").extend({ inbox: count, packetId: count, message: text }),
  /** The client has been told of this many of the messages that its inbox missed. */
  of("forgetMissed").extend({ inbox: count, count }),
  /** Adds to the drops that are kept with the inbox of a session or a group. */
  of("noteDrops").extend({ key: text, drops: z.array(dropSchema) }),
  of("assign").extend({ inbox: count, index: count, assignee: assigneeSchema }),
  /** Its result is the inbox's number, and the index that its next message will have. */
  of("locate").extend({ inbox: z.union([count, text]) }),
]);
export type Command = z.infer<typeof commandSchema>;

/** A feed is an inbox's messages on their way to its one reader. Nothing about it is stored. */
const flowSchema = z.discriminatedUnion("name", [
  of("attach").extend({ inbox: count, feed: count, from: count, credit: z.number() }),
  of("credit").extend({ inbox: count, feed: count, credit: count }),
  of("detach").extend({ inbox: count, feed: count }),
]);
export type Flow = z.infer<typeof flowSchema>;

export interface BatchHeader extends InboxLimits {
  readonly number: number;
  /** The edge has had the answers to all batches below this. */
  readonly floor: number;
}

/** All but `onFinish` and `onFlow` have a result, for which the edge waits. */
export interface RequestHandler {
  onAppend(
    parcel: Buffer,
    origin: Origin | undefined,
    priority: number,
    recipients: InboxRecipient[],
  ): void;
  onFinish(inbox: number, index: number): void;
  onRelease(inbox: number, index: number): void;
  /** An empty value clears the topic. */
  onRetain(key: string, value: Buffer, priority: number): void;
  onCommand(command: Command): void;
  onInvalidCommand(error: Error): void;
  onFlow(flow: Flow): void;
}

export class RequestWriter {
  private readonly writer = new ByteWriter();
  private lastKey = "";

  get size(): number {
    return this.writer.size;
  }

  begin({ number, floor, inboxBytesMax, inboxOverflow }: BatchHeader): void {
    this.lastKey = "";
    for (const field of [number, floor, inboxBytesMax]) this.writer.uint(field);
    this.writer.u8(INBOX_OVERFLOWS.indexOf(inboxOverflow));
  }

  append(
    message: Message,
    publisher: number,
    origin: Origin | undefined,
    priority: number,
    recipients: readonly InboxRecipient[],
    stamp?: Stamp,
  ): void {
    const { writer } = this;
    writer.u8(Kind.Append);
    writeParcel(writer, message, publisher, stamp);
    writeOrigin(writer, origin);
    writer.u8(priority);
    writer.uint(recipients.length);
    for (const { inbox, options } of recipients) {
      writer.uint(typeof inbox === "number" ? inbox : 0);
      if (typeof inbox === "string") this.key(inbox);
      writeOptions(writer, options);
    }
  }

  finish(inbox: number, index: number): void {
    this.about(Kind.Finish, inbox, index);
  }

  release(inbox: number, index: number): void {
    this.about(Kind.Release, inbox, index);
  }

  retain(key: string, value: Buffer, priority: number): void {
    this.writer.u8(Kind.Retain);
    this.writer.text(key);
    this.writer.sized(value);
    this.writer.u8(priority);
  }

  command(command: Command): void {
    this.writer.u8(Kind.Command);
    writeJson(this.writer, command);
  }

  flow(flow: Flow): void {
    this.writer.u8(Kind.Flow);
    writeJson(this.writer, flow);
  }

  take(): Buffer {
    return this.writer.take();
  }

  /** A batch for a busy group names it once, since decoding its key is much of what an append costs. */
  private key(key: string): void {
    const isNew = key !== this.lastKey;
    this.writer.u8(Number(isNew));
    if (isNew) this.writer.text((this.lastKey = key));
  }

  private about(kind: number, inbox: number, index: number): void {
    this.writer.u8(kind);
    this.writer.uint(inbox);
    this.writer.uint(index);
  }
}

export class RequestReader {
  readonly header: BatchHeader;
  private readonly reader: ByteReader;
  private lastKey = "";

  constructor(batch: Buffer) {
    const reader = (this.reader = new ByteReader(batch));
    const [number, floor, inboxBytesMax] = [reader.uint(), reader.uint(), reader.uint()];
    this.header = { number, floor, inboxBytesMax, inboxOverflow: INBOX_OVERFLOWS[reader.u8()]! };
  }

  readAll(handler: RequestHandler): void {
    while (this.reader.remaining > 0) this.readRequest(this.reader.u8(), handler);
  }

  private readRequest(kind: number, handler: RequestHandler): void {
    const { reader } = this;
    switch (kind) {
      case Kind.Append:
        return handler.onAppend(reader.sized(), readOrigin(reader), reader.u8(), this.recipients());
      case Kind.Finish:
        return handler.onFinish(reader.uint(), reader.uint());
      case Kind.Release:
        return handler.onRelease(reader.uint(), reader.uint());
      case Kind.Retain:
        return handler.onRetain(reader.text(), reader.sized(), reader.u8());
      case Kind.Command: {
        const { data, error } = commandSchema.safeParse(readJson(reader));
        return error ? handler.onInvalidCommand(error) : handler.onCommand(data);
      }
      case Kind.Flow:
        return handler.onFlow(flowSchema.parse(readJson(reader)));
      default:
        throw new FormatError(`a batch from an edge has a request of unknown kind ${kind}`);
    }
  }

  private recipients(): InboxRecipient[] {
    const { reader } = this;
    const recipients: InboxRecipient[] = [];
    for (let left = reader.uint(); left > 0; left--) {
      recipients.push({ inbox: reader.uint() || this.key(), options: readOptions(reader) });
    }
    return recipients;
  }

  private key(): string {
    if (this.reader.u8() !== 0) this.lastKey = this.reader.text();
    return this.lastKey;
  }
}

// What members send each other, as bytes. A batch is a run of records, each led by its kind.
import {
  ByteReader,
  ByteWriter,
  isAtRelayed,
  readMessage,
  readRelayed,
  relayVersion,
  writeMessage,
  writeRelayed,
  type Message,
} from "@dunlin/protocol";
import { decoding, FormatError } from "./format.ts";

/** A relayed packet is a record too, and its first byte is none of these. */
const Kind = {
  /** Names the tenant of the published messages that follow it in the batch. */
  Tenant: 0,
  Publish: 1,
  Share: 2,
  Assign: 3,
  InboxAssign: 4,
  Outcome: 5,
  Call: 6,
  Answer: 7,
  /** The trace context of the message in the next record. */
  Trace: 8,
  /** Nothing: it gives a batch something to acknowledge. */
  Mark: 9,
  /** The MQTT version of the relayed packets that follow it in the batch. */
  Version: 10,
  /** Requests to a partition's owner, or its outputs. */
  Journal: 11,
} as const;

const FIRST_VERSION = 4;

/** An inbox, and an index in it. */
export type InboxPlace = readonly [inbox: number, index: number];

export interface RecordHandler {
  onPublish(tenant: string, message: Message, nowMs: number): void;
  onShare(group: string, publisher: number, after: InboxPlace, message: Message): void;
  onAssign(requestId: number, member: number, message: Message, nowMs: number): void;
  onInboxAssign(requestId: number, member: number, index: number, untilFinished: boolean): void;
  onJournal(partition: number, term: number, bytes: Buffer): void;
  onOutcome(requestId: number, outcome: number): void;
  onCall(requestId: number, call: unknown): void;
  onAnswer(requestId: number, answer: unknown): void;
}

export class BatchWriter {
  private readonly writer = new ByteWriter();
  private tenant: string | undefined;
  private version = FIRST_VERSION;

  get size(): number {
    return this.writer.size;
  }

  publish(tenant: string, message: Message): void {
    const { writer } = this;
    if (tenant !== this.tenant) {
      writer.u8(Kind.Tenant);
      writer.text((this.tenant = tenant));
    }
    this.trace(message);
    const version = relayVersion(message);
    if (version === undefined) {
      writer.u8(Kind.Publish);
      return writeMessage(writer, message);
    }
    if (version !== this.version) {
      writer.u8(Kind.Version);
      writer.u8((this.version = version));
    }
    writeRelayed(writer, message);
  }

  share(group: string, publisher: number, after: InboxPlace, message: Message): void {
    this.trace(message);
    this.writer.u8(Kind.Share);
    this.writer.text(group);
    this.writer.u32(publisher);
    this.writer.uint(after[0]);
    this.writer.uint(after[1]);
    writeMessage(this.writer, message);
  }

  assign(requestId: number, member: number, message: Message): void {
    this.trace(message);
    this.begin(Kind.Assign, requestId);
    this.writer.f64(member);
    writeMessage(this.writer, message);
  }

  inboxAssign(requestId: number, member: number, index: number, untilFinished: boolean): void {
    this.begin(Kind.InboxAssign, requestId);
    this.writer.f64(member);
    this.writer.f64(index);
    this.writer.u8(Number(untilFinished));
  }

  journal(partition: number, term: number, bytes: Buffer): void {
    this.writer.u8(Kind.Journal);
    this.writer.uint(partition);
    this.writer.uint(term);
    this.writer.sized(bytes);
  }

  outcome(requestId: number, outcome: number): void {
    this.begin(Kind.Outcome, requestId);
    this.writer.u8(outcome);
  }

  call(requestId: number, call: unknown): void {
    this.json(Kind.Call, requestId, call);
  }

  answer(requestId: number, answer: unknown): void {
    this.json(Kind.Answer, requestId, answer);
  }

  mark(): void {
    this.writer.u8(Kind.Mark);
  }

  take(): Buffer {
    this.tenant = undefined;
    this.version = FIRST_VERSION;
    return this.writer.take();
  }

  private trace({ trace }: Message): void {
    if (trace === undefined) return;
    this.writer.u8(Kind.Trace);
    this.writer.text(trace);
  }

  private begin(kind: number, requestId: number): void {
    this.writer.u8(kind);
    this.writer.u32(requestId);
  }

  private json(kind: number, requestId: number, value: unknown): void {
    const json = Buffer.from(JSON.stringify(value));
    this.begin(kind, requestId);
    this.writer.u32(json.length);
    this.writer.append(json);
  }
}

export class BatchReader {
  private readonly reader: ByteReader;
  private tenant = "";
  private version: 4 | 5 = FIRST_VERSION;
  private trace: string | undefined;

  constructor(
    batch: Buffer,
    private readonly handler: RecordHandler,
    private readonly nowMs: number,
  ) {
    this.reader = new ByteReader(batch);
  }

  readAll(): void {
    const { reader, handler, nowMs } = this;
    while (reader.remaining > 0) {
      if (isAtRelayed(reader)) handler.onPublish(this.tenant, this.relayed(), nowMs);
      else this.readRecord(reader.u8());
    }
  }

  private readRecord(kind: number): void {
    const { reader, handler, nowMs } = this;
    switch (kind) {
      case Kind.Tenant:
        return void (this.tenant = reader.text());
      case Kind.Version:
        return void (this.version = reader.u8() === 5 ? 5 : 4);
      case Kind.Trace:
        return void (this.trace = reader.text());
      case Kind.Mark:
        return;
      case Kind.Publish:
        return handler.onPublish(this.tenant, this.message(), nowMs);
      case Kind.Share:
        return handler.onShare(
          reader.text(),
          reader.u32(),
          [reader.uint(), reader.uint()],
          this.message(),
        );
      case Kind.Assign:
        return handler.onAssign(reader.u32(), reader.f64(), this.message(), nowMs);
      case Kind.InboxAssign:
        return handler.onInboxAssign(reader.u32(), reader.f64(), reader.f64(), reader.u8() === 1);
      case Kind.Journal:
        return handler.onJournal(reader.uint(), reader.uint(), reader.sized());
      case Kind.Outcome:
        return handler.onOutcome(reader.u32(), reader.u8());
      case Kind.Call:
        return handler.onCall(reader.u32(), this.json());
      case Kind.Answer:
        return handler.onAnswer(reader.u32(), this.json());
      default:
        throw new FormatError(`a frame from a peer has a record of unknown kind ${kind}`);
    }
  }

  private message(): Message {
    return this.traced(readMessage(this.reader));
  }

  private relayed(): Message {
    return this.traced(readRelayed(this.reader, this.version, this.nowMs));
  }

  private traced(message: Message): Message {
    message.trace = this.trace;
    this.trace = undefined;
    return message;
  }

  private json(): unknown {
    const text = this.reader.slice(this.reader.u32()).toString();
    return decoding("a call or answer from a peer", (): unknown => JSON.parse(text));
  }
}

import { describe, expect, test } from "vitest";
import { Backlog } from "./backlog.ts";
import {
  bytes,
  chunksOf,
  CONNECT,
  connected,
  NOW_MS,
  oracleEncode,
  Recorder,
  verdict,
} from "./packets.testing.ts";
import { ReasonCode } from "./reason-code.ts";

const PING = "c0 00";

describe("before it is accepted", () => {
  test("[MQTT5-3.1.0-1] a first byte that cannot be CONNECT is refused at once", () => {
    expect(verdict(() => new Recorder().send(Buffer.from("G")))).toBe("protocol_error");
  });

  test("CONNECT has a size limit of its own", () => {
    expect(verdict(() => new Recorder({ connectBytesMax: 100 }).send("10 62"))).toBe("ok");
    expect(verdict(() => new Recorder({ connectBytesMax: 100 }).send("10 63"))).toBe(
      "packet_too_large",
    );
  });

  test("what follows CONNECT is held, and handled in order by accept", () => {
    const client = new Recorder().send(`${CONNECT[4]} 30 {'a'} c0`).send("00 30 03");
    expect([client.names, client.stream.heldBytes]).toEqual([["onConnect"], 9]);
    client.stream.accept(0, NOW_MS);
    expect([client.names, client.stream.heldBytes]).toEqual([
      ["onConnect", "onPublish", "onPingreq"],
      0,
    ]);
    expect(client.send("'b'").messages.map(({ topic }) => topic)).toEqual(["a", "b"]);
  });

  test("a fault in the held bytes is thrown by accept", () => {
    const { stream } = new Recorder().send(`${CONNECT[4]} 00 00`);
    expect(verdict(() => stream.accept(0, NOW_MS))).toBe("malformed_packet");
  });

  test("the handler may accept from within onConnect", () => {
    const client = new Recorder();
    client.afterCall = () => client.stream.accept(0, NOW_MS);
    expect(client.send(CONNECT[4] + PING).names).toEqual(["onConnect", "onPingreq"]);
  });

  test("a closed stream cannot be accepted", () => {
    const client = new Recorder().send(CONNECT[4] + PING);
    client.stream.close();
    client.stream.accept(0, NOW_MS);
    expect(client.send(PING).names).toEqual(["onConnect"]);
  });
});

describe("nothing more is handled", () => {
  test("after the handler closes the stream in mid-chunk", () => {
    const client = connected(4);
    client.afterCall = () => client.stream.close();
    expect(client.send(`${PING} ${PING} ff`).send(PING).names).toEqual(["onPingreq"]);
  });

  test("after DISCONNECT", () => {
    expect(connected(4).send(`e0 00 ${PING}`).send(PING).names).toEqual(["onDisconnect"]);
  });

  test("after a fault, though what came before it was", () => {
    const client = connected(4);
    expect(verdict(() => client.send(`${PING} 00 00 ${PING}`))).toBe("malformed_packet");
    expect(client.send(PING).names).toEqual(["onPingreq"]);
  });
});

describe("a packet in pieces", () => {
  test("is refused from its header if it is too large", () => {
    const send = (last: string) => () =>
      connected(4, { packetBytesMax: 131 }).send("30").send(last).send("01");
    expect(verdict(send("80"))).toBe("ok");
    expect(verdict(send("81"))).toBe("packet_too_large");
  });

  test("is put together from single bytes, in a buffer of its own size", () => {
    const payload = Buffer.alloc(100_000, "payload");
    const packet = oracleEncode(
      { cmd: "publish", topic: "a", payload, qos: 0, dup: false, retain: false },
      4,
    );
    const client = connected(4);
    for (const chunk of chunksOf(packet, [1])) client.send(chunk);
    expect(client.messages[0].payload.equals(payload)).toBe(true);
    expect(client.messages[0].bytes.buffer.byteLength).toBe(packet.length);
  });

  test("does not point into the chunk that began it", () => {
    const chunk = bytes("30 04 'a'");
    const client = connected(4).send(chunk);
    chunk.fill(0);
    expect(client.send("21").messages).toMatchObject([{ topic: "a", payload: Buffer.from("!") }]);
  });

  test("takes memory for what has come, not for what was announced, and seldom moves", () => {
    const backlog = new Backlog();
    const buffers = new Set<Buffer>();
    for (let count = 0; count < 10_000; count++) {
      backlog.add(Buffer.of(1), 0, 1, 8_000_000);
      buffers.add(backlog.bytes);
    }
    expect(backlog.bytes.length).toBeLessThan(20_000);
    expect(buffers.size).toBeLessThan(12);
  });
});

describe("silence", () => {
  /** The second in which the stream times out, if the client sends this before every tick. */
  function secondOfTimeout(client: Recorder, data = ""): number | undefined {
    for (let second = 0; second < 100; second++) {
      const error = client.send(data).stream.onTick(1000);
      if (error?.reason === ReasonCode.KeepAliveTimeout) return second;
    }
    return undefined;
  }

  test("before CONNECT is not broken by a trickle of bytes", () => {
    expect(secondOfTimeout(new Recorder().send("10 7f"), "00")).toBe(10);
  });

  test("is not the client's fault while it waits to be accepted", () => {
    const client = new Recorder().send(CONNECT[4]);
    expect(secondOfTimeout(client)).toBeUndefined();
    client.stream.accept(2, NOW_MS);
    expect(secondOfTimeout(client)).toBe(3);
  });

  test("[MQTT5-3.1.2-22] closes the stream after one and a half keep-alives", () => {
    const client = new Recorder().connect(CONNECT[5], 10);
    expect(secondOfTimeout(client)).toBe(15);
    expect(client.send(PING).calls).toEqual([]);
  });

  test("after CONNECT is broken by any bytes, so a large packet may take its time", () => {
    const client = new Recorder().connect(CONNECT[4], 1).send("30 7f");
    expect(secondOfTimeout(client, "00")).toBeUndefined();
  });

  test("is not inferred from one late tick in which the client spoke", () => {
    const client = new Recorder().connect(CONNECT[4], 1);
    client.stream.onTick(1000);
    expect(client.send(PING).stream.onTick(60_000)).toBeUndefined();
  });

  test("has no limit with a keep-alive of 0", () => {
    expect(secondOfTimeout(connected(4))).toBeUndefined();
  });
});

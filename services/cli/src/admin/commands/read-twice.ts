import { randomUUID } from "node:crypto";
import { open, unlink, type FileHandle } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describeSystemError } from "@dunlin/access";
import { StartupError } from "@dunlin/runtime";
import { printable } from "./terminal.ts";

const CHUNK_BYTES = 64 * 1024;

/** An input that is checked whole before it is used, and never held in memory. */
export interface ReadTwice {
  readonly name: string;
  readonly first: AsyncIterable<Buffer>;
  /** The same bytes, once `first` has ended. */
  readonly second: AsyncIterable<Buffer>;
  close(): Promise<unknown>;
}

/** `-` is standard input. That, or any pipe, is copied to a temporary file as it is first read. */
export async function readTwice(path: string): Promise<ReadTwice> {
  const name = path === "-" ? "standard input" : path;
  const cannotRead = failing(`Cannot read ${name}`);
  const file = path === "-" ? undefined : await open(path).catch(cannotRead);

  async function* reading(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    try {
      yield* chunks;
    } catch (error) {
      cannotRead(error);
    }
  }

  const before = await file?.stat();
  if (file !== undefined && before?.isFile()) {
    const again = async function* (): AsyncGenerator<Buffer> {
      for await (const chunk of chunksOf(file)) {
        const { size, mtimeMs } = await file.stat();
        if (size !== before.size || mtimeMs !== before.mtimeMs) throw new Error("it is changing");
        yield chunk;
      }
    };
    const close = (): Promise<void> => file.close();
    return { name, first: reading(chunksOf(file)), second: reading(again()), close };
  }

  const cannotCopy = failing(`Cannot keep a copy of ${name} in ${tmpdir()}, which TMPDIR sets`);
  const copy = await namelessFile().catch(cannotCopy);
  async function* copying(): AsyncGenerator<Buffer> {
    for await (const chunk of reading(file?.createReadStream() ?? process.stdin)) {
      await copy.appendFile(chunk).catch(cannotCopy);
      yield chunk;
    }
  }
  return { name, first: copying(), second: reading(chunksOf(copy)), close: () => copy.close() };
}

async function* chunksOf(file: FileHandle): AsyncGenerator<Buffer> {
  for (let position = 0; ;) {
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
    const { bytesRead } = await file.read({ buffer, position });
    if (bytesRead === 0) return;
    position += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}

/** With no name, it goes when this process ends, however that happens. */
async function namelessFile(): Promise<FileHandle> {
  const path = join(tmpdir(), `dunlin-${randomUUID()}`);
  const file = await open(path, "wx+", 0o600);
  await unlink(path);
  return file;
}

function failing(what: string): (cause: unknown) => never {
  return (cause) => {
    throw new StartupError(printable(`${what}: ${describeSystemError(cause)}.`), { cause });
  };
}

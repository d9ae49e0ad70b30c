import { createHash } from "node:crypto";
import { hash as hashWithArgon2 } from "@node-rs/argon2";
import { expect, test } from "vitest";
import { loginLimiter } from "./login-limiter.ts";
import { hashPassword, parsePasswordFile } from "./password-file.ts";
import { PasswordChecker } from "./passwords.ts";

const parse = (text: string) => parsePasswordFile({ path: "passwords", text });
const password = Buffer.from("0042 #&é");
const hash = await hashPassword(password, 101);
const argon2 = await hashWithArgon2(password, { memoryCost: 64, timeCost: 2, parallelism: 1 });

test.for([
  ["as libraries write it", argon2],
  ["with its costs in another order", argon2.replace("t=2,p=1", "p=1,t=2")],
  [
    "of 64 bytes",
    await hashWithArgon2(password, { memoryCost: 64, outputLen: 64, parallelism: 2 }),
  ],
  [
    "of the i variant",
    await hashWithArgon2(password, { memoryCost: 64, algorithm: 1, version: 0 }),
  ],
])("an Argon2 hash %s", async ([, text]) => {
  const entries = parse(`ann:${text}`);
  expect(await new PasswordChecker().check(entries, "ann", password)).toBe(true);
  expect(await new PasswordChecker().check(entries, "ann", Buffer.from("0042"))).toBe(false);
  expect(await new PasswordChecker().check(entries, "bob", password)).toBe(false);
});

test("a $6$ hash is SHA-512 of the password and then a salt of any length", async () => {
  const salt = Buffer.alloc(64, 7);
  const digest = createHash("sha512").update(password).update(salt).digest("base64");
  const entries = parse(`old:$6$${salt.toString("base64")}$${digest}`);
  expect(await new PasswordChecker().check(entries, "old", password)).toBe(true);
  expect(await new PasswordChecker().check(entries, "old", Buffer.from("0042"))).toBe(false);
});

test("a password is hashed once for a whole fleet, and vouches for no other", async () => {
  const entry = parse(`fleet:${hash}`).get("fleet")!;
  let hashes = 0;
  const counting = {
    ...entry,
    get salt() {
      hashes++;
      return entry.salt;
    },
  };
  const entries = new Map([["fleet", counting]]);
  const checker = new PasswordChecker();
  const check = (username: string, given = password) => checker.check(entries, username, given);

  expect(await Promise.all([check("fleet"), check("fleet")])).toEqual([true, true]);
  expect([await check("fleet"), hashes]).toEqual([true, 1]);
  expect([await check("fleet", Buffer.from("x")), hashes]).toEqual([false, 2]);
  expect([await check("stranger"), hashes]).toEqual([false, 3]);
});

test.for([
  ["hunter2", 'passwords:1: a line must be a user name, ":" and a hash.'],
  ["a:hunter2", "passwords:1: this is not a $6$, $7$ or $argon2id$ hash"],
  [`a:${hash.slice(0, -9)}`, "passwords:1: the hash is cut short or damaged"],
  ["\n ", "passwords:1: the file is empty; to have no users, write a comment"],
  [`a\u200b:${hash}`, "passwords:1: U+200B"],
  ["a:$argon2id$v=19$m=1$a$b", "passwords:1: the hash is cut short or damaged"],
  [`a:${argon2.slice(0, -2)}`, "passwords:1: the hash is cut short or damaged"],
  [`a:${argon2.replace("m=64", "m=4194304")}`, "passwords:1: this Argon2 hash costs too much"],
  [`a:${argon2.replace("t=2", "t=999999")}`, "passwords:1: this Argon2 hash costs too much"],
  [`a:${hash.replace("$101$", "$0$")}`, "passwords:1: the iterations must be from 1"],
  [`a:${hash}\n\na:${hash}`, "passwords:3: this user is on line 1 too."],
])("a bad line is named and never quoted: %#", ([text, message]) => {
  expect(() => parse(text!)).toThrow(message);
  expect(() => parse(text!)).not.toThrow("hunter2");
});

test("past its bound a limiter of logins is busy, and takes work again once it has drained", async () => {
  const limiter = loginLimiter("a turn", 1, 2);
  const done: number[] = [];
  const run = (id: number) => limiter.run(async () => void done.push(id));
  const results = await Promise.allSettled([1, 2, 3, 4].map(run));
  await run(5);
  expect(results[3]).toMatchObject({ reason: { kind: "busy" } });
  expect(done).toEqual([1, 2, 3, 5]);
});

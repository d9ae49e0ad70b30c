// A registered device, as it is stored, exported and imported.
import { hash, type X509Certificate } from "node:crypto";
import { z } from "zod";
import { unseenProblem } from "../files/text-file.ts";
import { hashProblem } from "../identity/password-file.ts";
import { TENANT_NAME } from "../tenants.ts";
import { isGeneratedHash } from "./generated-password.ts";

export const CREDENTIALS_MAX = 100;
const NAME_CHARACTERS_MAX = 128;
const ATTRIBUTES_MAX = 50;
/** They ride in each of the device's session records and stored routes. */
const ATTRIBUTE_BYTES_MAX = 2048;

function textWithout(problemOf: (text: string) => string | undefined): z.ZodString {
  return z.string().superRefine((text, context) => {
    const problem = problemOf(text);
    if (problem !== undefined) context.addIssue(problem);
  });
}

/** Why this could not name a device, a type or a policy, if it could not. */
export function nameProblem(name: string): string | undefined {
  if (name === "") return "it is empty";
  if (name.length > NAME_CHARACTERS_MAX) return `it is over ${NAME_CHARACTERS_MAX} characters long`;
  if (name !== name.trim()) return "it starts or ends in a space";
  if (/[\t\uFFFD\p{Surrogate}]/u.test(name)) return "it holds a tab or a damaged character";
  return unseenProblem(name);
}

const name = textWithout(nameProblem);
const attributeKey = z
  .string()
  .regex(/^(?!__proto__$)[\w.,@/:#-]{1,128}$/, "a key has letters, digits and _.,@/:#- alone");
const rate = z.int().min(1);

export const deviceFields = {
  name,
  tenant: z.string().regex(TENANT_NAME, "it is not a tenant's name"),
  attributeKey,
  attributeValue: textWithout(unseenProblem),
  fingerprint: z.string().regex(/^[\da-f]{64}$/, "it is not a SHA-256 fingerprint in lower case"),
  passwordHash: textWithout((text) => (isGeneratedHash(text) ? undefined : hashProblem(text))),
  rate,
};

/** All but its name and tenant. What is absent is empty, and a device is enabled unless it says not. */
export const deviceSettings = z.strictObject({
  isEnabled: z.boolean().optional(),
  type: name.optional(),
  certificates: z.array(deviceFields.fingerprint).max(CREDENTIALS_MAX).optional(),
  passwordHashes: z.array(deviceFields.passwordHash).max(CREDENTIALS_MAX).optional(),
  policies: z.array(name).max(32).optional(),
  attributes: z
    .record(attributeKey, deviceFields.attributeValue)
    .refine(
      (all) =>
        Object.keys(all).length <= ATTRIBUTES_MAX &&
        Buffer.byteLength(Object.entries(all).flat().join("")) <= ATTRIBUTE_BYTES_MAX,
      `there may be ${ATTRIBUTES_MAX} of them, of ${ATTRIBUTE_BYTES_MAX} bytes in all`,
    )
    .optional(),
  messageRateMax: rate.optional(),
  byteRateMax: rate.optional(),
});

export const namedDevice = z.strictObject({ name, ...deviceSettings.shape });

export type NamedDevice = z.infer<typeof namedDevice>;

/** Its name is its user name, and so is unique in the cluster. */
export interface Device extends NamedDevice {
  readonly tenant: string;
  /**
   * What an operator who is held to the tenant has registered. Names and fingerprints are no secret,
   * so these yield to any other way in which a client proves that it is another tenant's.
   */
  readonly hasYieldingName?: boolean;
  readonly yieldingCertificates?: string[];
}

/** The SHA-256 of its DER, which is also its id in AWS IoT. */
export function fingerprintOf({ raw }: X509Certificate): string {
  return hash("sha256", raw);
}

/** Undefined unless the text is a fingerprint, in either case and with or without colons. */
export function toFingerprint(text: string): string | undefined {
  const digits = text.replace(/^sha256 Fingerprint=|:/gi, "").toLowerCase();
  return /^[\da-f]{64}$/.test(digits) ? digits : undefined;
}

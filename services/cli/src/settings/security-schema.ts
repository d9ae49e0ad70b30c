import * as kinds from "./kinds.ts";
import { optional, secretFile, type Setting } from "./setting.ts";

export const tls = {
  "tls-cert": optional(
    kinds.path,
    "PEM or DER certificate of the broker, then those that signed it.",
  ),
  "tls-key": optional(kinds.path, "PEM or DER private key of tls-cert."),
  "tls-port": {
    kind: kinds.port,
    default: "8883",
    description: "Port for MQTT over TLS; 0 takes any free port.",
  },
  "https-port": {
    kind: kinds.port,
    default: "8443",
    description: "Port for WebSocket and HTTP publish over TLS; 0 takes any free port.",
  },
  "tls-client-ca": optional(kinds.path, "PEM or DER authorities that sign clients' certificates."),
  "tls-client-crl": optional(kinds.path, "PEM or DER revocation lists, one from each of those."),
  "tls-require-client-cert": {
    kind: kinds.onOrOff,
    default: "false",
    description:
      "Refuse a TLS connection that has no client certificate, and open no plain listener unless listeners names it.",
  },
  "tls-client-identity": {
    kind: kinds.choice("common-name", "none"),
    default: "common-name",
    description: "What a certificate proves. With none, its client needs a password or token too.",
  },
} satisfies Record<string, Setting>;

export const identity = {
  "allow-anonymous": {
    kind: kinds.onOrOff,
    unset: "only on loopback, with no authentication",
    description: "Serve clients that have no credentials.",
  },
  "device-registry": {
    kind: kinds.onOrOff,
    default: "false",
    description: 'Know clients by the certificates and passwords of "dunlin devices".',
  },
  "password-file": optional(kinds.path, 'Mosquitto password file; "dunlin passwd" writes one.'),
  "mqtt-user": optional(kinds.text, "Name of one user who needs no password file."),
  "mqtt-password": optional(kinds.secret, "Plain password of mqtt-user."),
  "mqtt-password-file": secretFile("mqtt-password"),
  "jwks-url": optional(kinds.httpUrl, "Where to fetch the keys that sign clients' JWTs."),
  "jwt-key-file": optional(kinds.path, "Those keys in a file: PEM, DER, a JWKS or a JWK."),
  "jwt-secret": optional(kinds.secret, "Or a shared secret for HS256, of at least 32 bytes."),
  "jwt-secret-file": secretFile("jwt-secret"),
  "jwt-issuer": { kind: kinds.text, unset: "any", description: "The iss that a JWT must have." },
  "jwt-audience": {
    kind: kinds.text,
    unset: "a JWT that has an aud is refused",
    description: "The aud that a JWT must have. jwks-url needs it.",
  },
  "jwt-username-claim": {
    kind: kinds.text,
    default: "sub",
    description: "Claim that names the user.",
  },
  "jwt-tenant-claim": {
    kind: kinds.text,
    default: "tenant",
    description: "Claim that names the tenant, if a token has it.",
  },
  "jwt-policies-claim": {
    kind: kinds.text,
    default: "policies",
    description: "Claim that lists policies of policy-dir, if a token has it.",
  },
  "auth-hook-url": optional(kinds.httpUrl, "Service to ask about clients that nothing else knows."),
  "auth-hook-token": optional(kinds.bearerToken, "Bearer token to send to that service."),
  "auth-hook-token-file": secretFile("auth-hook-token"),
  "auth-hook-timeout": {
    kind: kinds.seconds(0.1, 60),
    default: "5",
    description: 'Time for that service to answer; past it the answer is "server unavailable".',
  },
} satisfies Record<string, Setting>;

export const rules = {
  "acl-file": optional(kinds.path, "Mosquitto ACL file."),
  "policy-dir": optional(kinds.path, "Folder of AWS IoT policies, and their attachments.yaml."),
  "tenants-file": optional(kinds.path, "YAML file of tenants, with their users and limits."),
} satisfies Record<string, Setting>;

export const natsCredentials = {
  "nats-token": optional(kinds.secret, "Token for nats-url."),
  "nats-token-file": secretFile("nats-token"),
  "nats-user": optional(kinds.text, "User for nats-url."),
  "nats-password": optional(kinds.secret, "Password of nats-user."),
  "nats-password-file": secretFile("nats-password"),
  "nats-creds": optional(kinds.path, "A .creds file for nats-url."),
  "nats-ca": optional(
    kinds.path,
    "PEM or DER authorities that sign NATS's certificate. Demands TLS.",
  ),
  "nats-cert": optional(kinds.path, "PEM or DER client certificate for NATS."),
  "nats-key": optional(kinds.path, "PEM or DER private key of nats-cert."),
} satisfies Record<string, Setting>;

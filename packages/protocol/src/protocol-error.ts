import { ReasonCode } from "./reason-code.ts";

/** Why a connection must end. The message may be sent to the client, so it quotes no input. */
export class ProtocolError extends Error {
  override readonly name = "ProtocolError";

  constructor(
    readonly reason: ReasonCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** The bytes cannot be parsed. */
export function malformed(message: string): ProtocolError {
  return new ProtocolError(ReasonCode.MalformedPacket, message);
}

/** The bytes can be parsed, but say something that the protocol forbids. */
export function violation(message: string): ProtocolError {
  return new ProtocolError(ReasonCode.ProtocolError, message);
}

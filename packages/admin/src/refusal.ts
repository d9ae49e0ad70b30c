/** What an operator asked for cannot be done. Its message is a sentence that says why. */
export class Refusal extends Error {
  override readonly name = "Refusal";

  constructor(
    readonly kind: "invalid" | "missing" | "too-large" | "unavailable",
    message: string,
  ) {
    super(message);
  }
}

/** A problem that the operator can fix. Its message is one sentence, shown with no stack. */
export class StartupError extends Error {
  override readonly name = "StartupError";
}

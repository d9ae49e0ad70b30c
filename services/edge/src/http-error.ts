const STATUSES = {
  "bad-request": 400,
  reserved: 400,
  unauthenticated: 401,
  forbidden: 403,
  "not-found": 404,
  "method-not-allowed": 405,
  "too-large": 413,
  "unsupported-type": 415,
  "rate-limited": 429,
  busy: 429,
  failed: 500,
  unavailable: 503,
  "timed-out": 504,
  "store-full": 507,
} as const;

/** Why an HTTP request is refused. The message goes to the client. */
export class HttpError extends Error {
  override readonly name = "HttpError";

  constructor(
    readonly reason: keyof typeof STATUSES,
    message: string,
    /** For the log alone. */
    readonly facts?: object,
  ) {
    super(message);
  }

  get status(): (typeof STATUSES)[keyof typeof STATUSES] {
    return STATUSES[this.reason];
  }
}

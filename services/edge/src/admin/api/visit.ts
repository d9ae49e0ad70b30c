import type { IncomingMessage } from "node:http";
import { TENANT_NAME } from "@dunlin/access";
import type { AuditRecord, Endpoint, Operator } from "@dunlin/admin";
import type { HttpError } from "../../http-error.ts";
import type { AuditLog } from "../audit/audit-log.ts";
import { detailsOf } from "../audit/details.ts";
import { holdsMessage } from "./payloads.ts";

const KINDS = { change: "change", publish: "publish", payloads: "read", export: "read" } as const;

/** One request, as far as it is known. It decides what the audit log is told. */
export class Visit {
  /** Unset until the token has been accepted. */
  operator: Operator | undefined;
  /** As it was given, and then as it was parsed. */
  request: { readonly tenant?: unknown; readonly isDryRun?: unknown } = {};
  /** Whether the handler has been called, so that something may have changed. */
  hasBegun = false;
  private readonly address: string | undefined;

  constructor(
    private readonly audit: Pick<AuditLog, "record">,
    private readonly action: string,
    private readonly endpoint: Pick<Endpoint, "audit" | "isStream">,
    readonly incoming: IncomingMessage,
  ) {
    // A socket that has closed no longer says.
    this.address = incoming.socket.remoteAddress;
  }

  async onAnswer(answer: unknown): Promise<void> {
    const { audit, isStream } = this.endpoint;
    if (audit === "refusals" || this.request.isDryRun === true) return;
    const { problems = [] } = (answer ?? {}) as { problems?: unknown[] };
    if (problems.length > 0) return this.record("refusal", "bad-request");
    const showsPayloads = this.operator!.seesPayloads && (isStream ?? holdsMessage(answer));
    if (audit.kind !== "payloads" || showsPayloads) await this.record(KINDS[audit.kind], "done");
  }

  /** Only the reason is kept, since the error's sentence may quote the request. */
  async onFailure({ reason, status }: HttpError): Promise<void> {
    if (status === 401 || status === 403) return this.record("refusal", reason);
    const { audit } = this.endpoint;
    if (audit === "refusals" || KINDS[audit.kind] === "read") return;
    const mayHaveHappened = status >= 500 && this.hasBegun && this.request.isDryRun !== true;
    await this.record(mayHaveHappened ? KINDS[audit.kind] : "refusal", reason);
  }

  private record(kind: AuditRecord["kind"], outcome: string): Promise<void> {
    const { operator, request, action, address } = this;
    const { audit } = this.endpoint;
    const asked = request.tenant;
    const named = typeof asked === "string" && TENANT_NAME.test(asked) ? asked : undefined;
    const tenant = operator?.tenant ?? named;
    const { fields = [], secrets = [] } = audit === "refusals" ? {} : audit;
    const details = detailsOf(request, asked === tenant ? fields : ["tenant", ...fields]);
    for (const name of secrets) if (name in request) details[name] = "(given)";
    return this.audit.record(operator, { kind, tenant, address, action, details, outcome });
  }
}

import type { Input } from "@dunlin/admin";
import type { JSX } from "preact";
import { useContext, useState } from "preact/hooks";
import { useAction } from "../api/use-action.ts";
import { Field, Form, ignoreSecondClick } from "../parts/form.tsx";
import { Card } from "../parts/layout.tsx";
import { Select } from "../parts/select.tsx";
import { Problem } from "../parts/states.tsx";
import { SignedIn } from "../shell/permissions.tsx";

type Kind = Input<"addBan">["kind"];

export const KINDS: Record<Kind, string> = {
  client: "Client id",
  user: "User name",
  address: "Address",
  certificate: "Certificate",
};

const EXAMPLES: Record<Kind, string> = {
  client: "pump-7",
  user: "alice",
  address: "203.0.113.0/24",
  certificate: "Its SHA-256 fingerprint",
};

const LENGTHS = { "10 minutes": 600, "1 hour": 3600, "1 day": 86_400, "7 days": 604_800 };
const LENGTH_OPTIONS = {
  "": "Until it is removed",
  ...Object.fromEntries(Object.keys(LENGTHS).map((text) => [text, text])),
};

export function BanForm({ add }: { add: (ban: Input<"addBan">) => Promise<void> }): JSX.Element {
  const [kind, setKind] = useState<Kind>("client");
  const [{ isPending, error }, run] = useAction<void>();
  const isHeldToTenant = useContext(SignedIn)?.tenant !== undefined;
  function submit({ value, tenant, reason, length }: Record<string, string>): void {
    const seconds = LENGTHS[length as keyof typeof LENGTHS];
    run(() => add({ kind, value: value!, tenant: tenant?.trim(), reason, seconds }));
  }
  return (
    <Card title="Add a ban">
      <Form class="toolbar" onSubmit={submit}>
        <Select
          label="Kind"
          name="kind"
          options={KINDS}
          onChange={({ currentTarget }) => setKind(currentTarget.value as Kind)}
        />
        <Field label="Who" name="value" placeholder={EXAMPLES[kind]} required />
        {!isHeldToTenant && (
          <Field label="In the tenant" name="tenant" placeholder="Every tenant" />
        )}
        <Select label="For" name="length" options={LENGTH_OPTIONS} />
        <Field label="Reason" name="reason" placeholder="Clients are not told" />
        <button class="danger primary" aria-disabled={isPending} onClick={ignoreSecondClick}>
          Ban
        </button>
      </Form>
      {error && <Problem>{error.message}</Problem>}
    </Card>
  );
}

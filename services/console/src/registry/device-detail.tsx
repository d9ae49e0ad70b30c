import type { DeviceView } from "@dunlin/admin";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { call } from "../api/client.ts";
import { useAction } from "../api/use-action.ts";
import { useQuery } from "../api/use-query.ts";
import { Confirm } from "../parts/confirm.tsx";
import { number, size } from "../parts/format.ts";
import { Card, Facts } from "../parts/layout.tsx";
import { Outcome } from "../parts/outcome.tsx";
import { Empty, Loaded, Problem } from "../parts/states.tsx";
import { Text } from "../parts/text.tsx";
import { useFocus } from "../parts/use-focus.ts";
import { May } from "../shell/permissions.tsx";
import { linkWith } from "../shell/place.ts";

const REFRESH_MS = 2000;

const OUTCOMES = {
  disableDevice: "Disabled the device.",
  enableDevice: "Enabled the device.",
  deleteDevice: "Deleted the device.",
};

interface Props {
  readonly tenant: string | undefined;
  readonly name: string;
  readonly isReadOnly: boolean;
  readonly onChange: () => void;
}

export function DeviceDetail({ tenant, name, isReadOnly, onChange }: Props): JSX.Element {
  const query = useQuery("showDevice", { tenant, name }, REFRESH_MS);
  const [enabling, run] = useAction<void>();
  const [outcome, setOutcome] = useState<string>();
  const panel = useFocus();

  async function change(how: keyof typeof OUTCOMES): Promise<void> {
    setOutcome(undefined);
    await call(how, { tenant, name });
    setOutcome(OUTCOMES[how]);
    query.reload();
    onChange();
  }
  const device = isReadOnly ? undefined : query.data;
  const actions = (
    <>
      {device?.isEnabled === true && (
        <May call="disableDevice">
          <Confirm
            verb="Disable"
            name={name}
            tenant={device.tenant}
            act={() => change("disableDevice")}
          >
            Its clients are disconnected and kept out. Their wills are void, and their inboxes get
            no more.
          </Confirm>
        </May>
      )}
      {device?.isEnabled === false && (
        <May call="enableDevice">
          <button
            aria-disabled={enabling.isPending}
            onClick={() => run(() => change("enableDevice"))}
          >
            Enable
          </button>
        </May>
      )}
      {device && (
        <May call="deleteDevice">
          <Confirm
            verb="Delete"
            name={name}
            tenant={device.tenant}
            act={() => change("deleteDevice")}
          >
            Its clients are disconnected, and its credentials are forgotten. A certificate from{" "}
            <code>tls-client-ca</code> still gets in: to keep that out, disable the device instead.
          </Confirm>
        </May>
      )}
      <a class="button" href={linkWith({ device: undefined })}>
        Close
      </a>
    </>
  );
  return (
    <div class="detail" ref={panel} tabIndex={-1}>
      <Card title={<Text value={name} />} actions={actions}>
        {enabling.error && <Problem>{enabling.error.message}</Problem>}
        {outcome && <Outcome>{outcome}</Outcome>}
        <Loaded query={query} missing={<Empty title="No such device is in this tenant" />}>
          {(device) => <Summary {...device} />}
        </Loaded>
      </Card>
    </div>
  );
}

export function DeviceState({ isEnabled }: DeviceView): JSX.Element {
  // Not green: that would read as connected.
  return (
    <span class={isEnabled ? "badge" : "badge bad"}>{isEnabled ? "enabled" : "disabled"}</span>
  );
}

function Summary(device: DeviceView): JSX.Element {
  const { tenant, type, messageRateMax, byteRateMax } = device;
  const lists = {
    "Certificates, by SHA-256 fingerprint": device.certificates,
    "Passwords, by id": device.passwordIds,
    Policies: device.policies,
    Attributes: Object.entries(device.attributes).map(([key, value]) => `${key} = ${value}`),
  };
  return (
    <>
      <Facts
        facts={{
          State: <DeviceState {...device} />,
          Tenant: tenant,
          Type: type && <Text value={type} />,
          "Message limit": messageRateMax && `${number(messageRateMax)} a second`,
          "Byte limit": byteRateMax && `${size(byteRateMax)} a second`,
        }}
      />
      {Object.entries(lists)
        .filter(([, values]) => values.length > 0)
        .map(([title, values]) => (
          <>
            <h3>{title}</h3>
            <ul class="properties" aria-label={title}>
              {values.map((value) => (
                <li>
                  <Text value={value} />
                </li>
              ))}
            </ul>
          </>
        ))}
    </>
  );
}

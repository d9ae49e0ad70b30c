import type { Output } from "@dunlin/admin";
import type { JSX } from "preact";
import { useContext, useState } from "preact/hooks";
import { call } from "../api/client.ts";
import { usePages } from "../api/use-pages.ts";
import { Confirm } from "../parts/confirm.tsx";
import { Card } from "../parts/layout.tsx";
import { Outcome } from "../parts/outcome.tsx";
import { Paged } from "../parts/paged.tsx";
import { Empty } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { Text, When } from "../parts/text.tsx";
import { May, SignedIn, useMay } from "../shell/permissions.tsx";
import { BanForm, KINDS } from "./ban-form.tsx";

type Ban = Output<"addBan">;

const REFRESH_MS = 5000;

export function BansPage(): JSX.Element {
  const pages = usePages("listBans", {}, REFRESH_MS);
  const [outcome, setOutcome] = useState<{ verb: string; value: string }>();
  const mayRemove = useMay("removeBan");
  const isHeldToTenant = useContext(SignedIn)?.tenant !== undefined;

  async function change(verb: string, request: Promise<Pick<Ban, "value">>): Promise<void> {
    setOutcome(undefined);
    const { value } = await request.finally(pages.reload);
    setOutcome({ verb, value });
  }
  const remove = ({ kind, value, tenant }: Ban): Promise<void> =>
    change(
      "Removed the ban of",
      call("removeBan", { kind, value, tenant }).then(() => ({ value })),
    );
  return (
    <>
      <May call="addBan">
        <BanForm add={(ban) => change("Banned", call("addBan", ban))} />
      </May>
      <Card title="Bans in force">
        {outcome && (
          <Outcome>
            {outcome.verb} <Text value={outcome.value} />.
          </Outcome>
        )}
        <Paged pages={pages} empty={<Empty title="There is no ban" />}>
          {(items) => (
            <Table<Ban>
              rows={items}
              keyOf={({ kind, tenant = "", value }) => `${kind} ${tenant} ${value}`}
              numeric={["Action"]}
              columns={{
                Who: ({ value }) => <Text value={value} />,
                Kind: ({ kind }) => KINDS[kind],
                Tenant: ({ tenant }) => tenant ?? <i>every tenant</i>,
                Reason: ({ reason }) => (reason ? <Text value={reason} /> : "–"),
                Added: ({ atMs }) => <When atMs={atMs} />,
                Ends: ({ untilMs }) => (untilMs ? <When atMs={untilMs} /> : "never"),
                ...(mayRemove && {
                  Action: (ban) => (
                    <Confirm
                      verb="Remove"
                      name={ban.value}
                      tenant={ban.tenant}
                      act={() => remove(ban)}
                    >
                      The ban is lifted at once, so clients that match it may connect again.
                    </Confirm>
                  ),
                }),
              }}
            />
          )}
        </Paged>
        {isHeldToTenant && (
          <p class="aside">A ban of every tenant holds in yours too, and is not listed here.</p>
        )}
      </Card>
    </>
  );
}

import { expect, test } from "vitest";
import { describeViolations } from "../report.ts";
import { check } from "./check.ts";
import { Story } from "./story.testing.ts";

// Each broken promise stands beside the nearest history that keeps it.
const cases: [story: string, verdict: string[], tell: (story: Story) => void][] = [];
const breaks = (rule: string, story: string, tell: (story: Story) => void) =>
  cases.push([`${rule}: ${story}`, [rule], tell]);
const allows = (story: string, tell: (story: Story) => void) =>
  cases.push([`allowed: ${story}`, [], tell]);

breaks("P1 loss", "the first message after SUBACK", (s) => {
  const sub = s.subscribe("sub");
  s.publish();
  s.deliver(sub, s.publish());
});
allows("a message from before SUBACK does not come", (s) => {
  s.publish();
  s.deliver(s.subscribe("sub"), s.publish());
});
breaks("P1 stray message", "a topic outside the filter", (s) => {
  s.deliver(s.subscribe("sub"), s.publish({ topic: "other" }));
});

breaks("P2 loss", "a persistent session never gets what came while it was away", (s) => {
  const sub = s.subscribe("sub", { isPersistent: true });
  s.deliver(sub, s.publish());
  s.end(sub, "drop");
  s.publish();
  s.resume(sub);
});
allows("a clean session misses what came as it left", (s) => {
  const sub = s.subscribe("sub");
  s.deliver(sub, s.publish());
  s.publish();
  s.end(sub, "drop");
});
breaks("P2 loss", "a clean session has a gap before it leaves", (s) => {
  const sub = s.subscribe("sub");
  s.deliver(sub, s.publish());
  s.publish();
  s.deliver(sub, s.publish());
  s.end(sub, "drop");
});
allows("an unacknowledged message reaches only some", (s) => {
  s.subscribe("other");
  s.deliver(s.subscribe("sub"), s.publish({ acknowledgedAtMs: undefined }));
});
breaks("P2 lost session", "Session Present 0 on its return", (s) => {
  const sub = s.connect("sub", { isPersistent: true });
  s.end(sub, "drop");
  s.resume(sub).sessionPresent = false;
});

function repeatAfterCrash(s: Story, qos: 1 | 2, isPersistent: boolean) {
  const sub = s.subscribe("sub", { isPersistent });
  const message = s.publish({ qos });
  s.deliver(sub, message);
  s.fault("edge9", "killed");
  message.sentOn.push(s.resume(s.publisher).id);
  s.end(s.publisher, "drop");
  s.deliver(sub, message);
}
breaks("P3 duplicate", "QoS 2 between persistent sessions", (s) => repeatAfterCrash(s, 2, true));
allows("QoS 2 that is resent repeats for a clean session", (s) => repeatAfterCrash(s, 2, false));
allows("QoS 1 repeats after a crash", (s) => repeatAfterCrash(s, 1, true));
breaks("P3 duplicate", "QoS 1 with no reconnect and no fault", (s) => {
  const sub = s.subscribe("sub");
  const message = s.publish();
  s.deliver(sub, message, message);
});

function swap(s: Story, secondQos: 0 | 1, isPersistent: boolean) {
  const sub = s.subscribe("sub", { isPersistent });
  const first = s.publish({ topic: "data/a" });
  s.deliver(sub, s.publish({ topic: "data/b", qos: secondQos }), first);
}
breaks("P4 reordering", "across topics", (s) => swap(s, 1, true));
breaks("P4 reordering", "QoS 0 overtakes for a clean session", (s) => swap(s, 0, false));
allows("QoS 0 overtakes for a persistent session", (s) => swap(s, 0, true));

breaks("P5 two owners", "the old connection works after the new CONNACK", (s) => {
  const old = s.connect("device");
  s.connect("device");
  old.workedAtMs = s.now();
  s.end(old, "server", 0x8e);
});
breaks("P5 two owners", "the old connection is never closed", (s) => {
  s.connect("device");
  s.connect("device");
});
allows("the old connection works until the new CONNACK", (s) => {
  const old = s.connect("device");
  old.workedAtMs = s.now();
  s.connect("device");
  s.end(old, "server", 0x8e);
});
breaks("P5 inherited session", "Session Present 1 after Clean Start", (s) => {
  s.connect("device", { sessionPresent: true });
});
breaks("P5 late will", "it comes after the next connection's message", (s) => {
  const watcher = s.subscribe("watcher", {}, "status/#");
  s.end(s.publisher, "drop");
  s.deliver(watcher, s.publish({ topic: "status/pub", sentOn: [s.resume(s.publisher).id] }));
  s.deliverWill(watcher, s.publisher);
});

function willAfter(s: Story, happen: (device: Story["publisher"]) => void) {
  const watcher = s.subscribe("watcher", {}, "status/#");
  const device = s.connect("device", { edge: "edge2" });
  happen(device);
  s.deliverWill(watcher, device);
}
breaks("P6 false will", "its client is connected", (s) => willAfter(s, () => {}));
breaks("P6 false will", "after DISCONNECT", (s) => willAfter(s, (d) => s.end(d, "disconnect")));
breaks("P6 false will", "in a NATS outage", (s) => willAfter(s, () => s.fault()));
breaks("P6 false will", "another edge died", (s) => willAfter(s, () => s.fault("edge3", "killed")));
breaks("P6 false will", "its edge stalled, but lived", (s) => willAfter(s, () => s.fault("edge2")));
allows("a will, as its client drops", (s) => willAfter(s, (device) => s.end(device, "drop")));
allows("a will, its edge marked dead", (s) => willAfter(s, () => s.fault("edge2", "marked dead")));
breaks("P6 missing will", "its edge is killed", (s) => {
  s.subscribe("watcher", {}, "status/#");
  const device = s.connect("device", { edge: "edge2" });
  s.fault("edge2", "killed");
  s.end(device, "server");
});

breaks("P7 missing replay", "a retained topic never comes", (s) => {
  s.publish({ retain: true });
  s.subscribe("sub");
});
breaks("P7 stale replay", "older than what was acknowledged", (s) => {
  const [old] = [s.publish({ retain: true }), s.publish({ retain: true })];
  const sub = s.subscribe("sub");
  s.replay(sub, old);
  s.end(sub, "disconnect");
});
breaks("P7 stale replay", "it comes after a newer live value", (s) => {
  const old = s.publish({ retain: true });
  const sub = s.subscribe("sub");
  s.deliver(sub, s.publish({ retain: true }));
  s.replay(sub, old);
  s.end(sub, "disconnect");
});
allows("an unacknowledged replay is resent after a newer value, which then comes again", (s) => {
  const old = s.publish({ retain: true, qos: 1 });
  const sub = s.subscribe("sub", { isPersistent: true });
  s.replay(sub, old);
  const newer = s.publish({ retain: true, qos: 1 });
  s.deliver(sub, newer);
  s.end(sub, "drop");
  const resumed = s.resume(sub);
  Object.assign(s.replay(resumed, old), { isResend: true });
  s.deliver(resumed, newer);
});
breaks("P7 stale value", "an old will covers a returned device's state", (s) => {
  s.end(s.publisher, "drop");
  s.publish({ topic: "status/pub", retain: true, sentOn: [s.resume(s.publisher).id] });
  s.deliverWill(s.subscribe("sub", {}, "status/#"), s.publisher).isReplay = true;
});
allows("a replay, and then a newer value", (s) => {
  const old = s.publish({ retain: true });
  const sub = s.subscribe("sub");
  s.replay(sub, old);
  s.deliver(sub, s.publish({ retain: true }));
});

function loseInCrash(s: Story, isPersistent: boolean, cause: "killed" | "stopped") {
  s.members({ isPersistent });
  s.publish();
  s.fault("edge2", cause);
}
breaks("P8 loss", "a persistent group, in a crash", (s) => loseInCrash(s, true, "killed"));
breaks("P8 loss", "a clean group, in a clean stop", (s) => loseInCrash(s, false, "stopped"));
breaks("P8 loss", "a clean group loses what a killed edge held", (s) =>
  loseInCrash(s, false, "killed"),
);
breaks("P8 duplicate", "two members get one message", (s) => {
  const members = s.members();
  const message = s.publish();
  for (const member of members) s.deliver(member, message);
});
allows("a QoS 1 message is dealt again when its member leaves", (s) => {
  const [one, other] = s.members();
  const message = s.publish();
  s.deliver(one, message);
  s.end(one, "drop");
  s.deliver(other, message);
});
allows("a member gets a message in a session that ends before its SUBACK", (s) => {
  const [one] = s.members();
  s.end(one, "drop");
  s.deliver(s.connect("one"), s.publish());
});
function repeatInGroup(s: Story, isPersistent: boolean, hasDeath: boolean) {
  const [one, other] = s.members({ isPersistent });
  const message = s.publish({ qos: 2 });
  s.deliver(one, message);
  s.fault("edge9", hasDeath ? "killed" : undefined);
  s.deliver(other, message);
}
allows("a clean member's QoS 2 comes again after an edge dies", (s) =>
  repeatInGroup(s, false, true),
);
breaks("P8 duplicate", "a persistent member's does", (s) => repeatInGroup(s, true, true));
breaks("P8 duplicate", "a clean member's does with no death", (s) =>
  repeatInGroup(s, false, false),
);
breaks("P8 uneven shares", "one member gets everything", (s) => {
  const [one] = s.members();
  s.deliver(one, s.publish(), s.publish(), s.publish(), s.publish());
  s.history.calmUntilMs = s.now();
});

function leaveUnacknowledged(s: Story, reportedCount: number) {
  s.history.slowClients.push("slow");
  s.end(s.connect("slow", { unacknowledgedCount: 3 }), "disconnect");
  s.history.drops.push({ loser: "slow", reason: "disconnected", count: reportedCount });
}
breaks("P9 silent drop", "a slow client's losses are not all told", (s) =>
  leaveUnacknowledged(s, 2),
);
allows("a slow client's losses are told", (s) => leaveUnacknowledged(s, 3));
breaks("P9 silent drop", "a gap in QoS 0", (s) => {
  const sub = s.subscribe("sub");
  s.publish({ qos: 0, acknowledgedAtMs: undefined });
  s.deliver(sub, s.publish());
});
breaks("P9 healthy client hurt", "its queue is full", (s) => {
  s.history.drops.push({ loser: "sub", reason: "queue_full", count: 1 });
});
breaks("P9 unexplained drop", "it names no client", (s) => {
  s.history.drops.push({ reason: "queue_full", count: 1 });
});

breaks("P10 stuck", "traffic never flows again", (s) => void (s.fault().stuck = "no PUBACK"));
breaks("P10 error", "a process dies unasked", (s) => s.history.errors.push("edge1 died"));
breaks("P10 needless death", "a NATS outage kills an edge", (s) => {
  const { struckAtMs } = s.fault();
  s.history.deaths.push({ process: "edge1", cause: "marked dead", atMs: struckAtMs });
});
breaks("P10 needless disconnection", "a NATS outage ends a connection", (s) => {
  s.fault();
  s.end(s.publisher, "server");
});
allows("a full store ends the connection of an older publisher", (s) => {
  s.publisher.wasRefused = true;
  s.end(s.publisher, "server");
});
breaks("P11 left behind", "a record outlives its session", (s) => {
  s.history.leftovers.push("a subscription");
});

breaks("P12 stolen session", "another user is let in under its client id", (s) => {
  s.history.intrusions.push({ client: "sub", edge: "edge1", acceptedAtMs: 1 });
});
allows("another user is refused", (s) => {
  s.history.intrusions.push({ client: "sub", edge: "edge1" });
});

test.for(cases)("%s", ([, verdict, tell]) => {
  const story = new Story();
  tell(story);
  expect(check(story.history).map(({ promise, rule }) => `${promise} ${rule}`)).toEqual(verdict);
});

test("a failure gives its seed and one case of each broken rule", () => {
  const story = new Story();
  const sub = story.subscribe("sub");
  const message = story.publish();
  story.deliver(sub, message, message, message);
  expect(describeViolations("7", check(story.history)).split("\n")).toEqual([
    "  seed 7 breaks P3 duplicate (1 of 2):",
    "    pub:0 (data/a, QoS 1) was sent at 0.007 s on pub#1, and acknowledged at 0.008 s",
    "    sub#2 got pub:0 (QoS 1) at 0.009 s",
    "    sub#2 got pub:0 (QoS 1) at 0.010 s",
  ]);
});

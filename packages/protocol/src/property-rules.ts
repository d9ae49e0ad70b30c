/** Where a client's properties can be. `Message` is our own encoding of what is forwarded. */
export const Place = {
  Connect: 1 << 0,
  Will: 1 << 1,
  Publish: 1 << 2,
  Acknowledgement: 1 << 3,
  Subscribe: 1 << 4,
  Unsubscribe: 1 << 5,
  Disconnect: 1 << 6,
  Message: 1 << 7,
} as const;

export type Place = (typeof Place)[keyof typeof Place];

type ValueType = "flag" | "u16" | "u32" | "varint" | "binary" | "string" | "topic" | "pair";

export interface PropertyRule {
  readonly name: string;
  readonly type: ValueType;
  /** The places where a client may put it, as a set of bits. */
  readonly places: number;
  readonly mayBeZero: boolean;
  /** Stands for the property in a set of them; identifiers run too high to be bit numbers. */
  readonly bit: number;
}

const FORWARDED = Place.Publish | Place.Will | Place.Message;
const ANYWHERE = ~0;
const SERVER_ONLY = 0;

type Row = [id: number, type: ValueType, places: number, "not zero"?];

/** MQTT 5 §2.2.2.2. */
const TABLE = {
  PayloadFormatIndicator: [0x01, "flag", FORWARDED],
  MessageExpiryInterval: [0x02, "u32", FORWARDED],
  ContentType: [0x03, "string", FORWARDED],
  ResponseTopic: [0x08, "topic", FORWARDED],
  CorrelationData: [0x09, "binary", FORWARDED],
  SubscriptionIdentifier: [0x0b, "varint", Place.Subscribe, "not zero"], // [MQTT5-3.3.4-6]
  SessionExpiryInterval: [0x11, "u32", Place.Connect | Place.Disconnect],
  AssignedClientIdentifier: [0x12, "string", SERVER_ONLY],
  ServerKeepAlive: [0x13, "u16", SERVER_ONLY],
  AuthenticationMethod: [0x15, "string", Place.Connect],
  AuthenticationData: [0x16, "binary", Place.Connect],
  RequestProblemInformation: [0x17, "flag", Place.Connect],
  WillDelayInterval: [0x18, "u32", Place.Will],
  RequestResponseInformation: [0x19, "flag", Place.Connect],
  ResponseInformation: [0x1a, "string", SERVER_ONLY],
  ServerReference: [0x1c, "string", Place.Disconnect],
  ReasonString: [0x1f, "string", Place.Acknowledgement | Place.Disconnect],
  ReceiveMaximum: [0x21, "u16", Place.Connect, "not zero"],
  TopicAliasMaximum: [0x22, "u16", Place.Connect],
  TopicAlias: [0x23, "u16", Place.Publish], // Zero has a reason code of its own.
  MaximumQoS: [0x24, "flag", SERVER_ONLY],
  RetainAvailable: [0x25, "flag", SERVER_ONLY],
  UserProperty: [0x26, "pair", ANYWHERE],
  MaximumPacketSize: [0x27, "u32", Place.Connect, "not zero"],
  WildcardSubscriptionAvailable: [0x28, "flag", SERVER_ONLY],
  SubscriptionIdentifierAvailable: [0x29, "flag", SERVER_ONLY],
  SharedSubscriptionAvailable: [0x2a, "flag", SERVER_ONLY],
} as const satisfies Record<string, Row>;

/** Each property's identifier, by its name. */
export const Property = Object.fromEntries(
  Object.entries(TABLE).map(([name, [id]]) => [name, id]),
) as { readonly [Name in keyof typeof TABLE]: (typeof TABLE)[Name][0] };

export type Property = (typeof Property)[keyof typeof Property];

/** By identifier, for every value of a byte. */
export const RULES: readonly (PropertyRule | undefined)[] = indexRules();

function indexRules(): (PropertyRule | undefined)[] {
  const rules = Array.from<PropertyRule | undefined>({ length: 256 });
  for (const [row, [key, [id, type, places, notZero]]] of Object.entries(TABLE).entries()) {
    const name = key.replace(/(?<=[a-z])[A-Z](?=[a-z])/g, " $&");
    rules[id] = { name, type, places, mayBeZero: notZero === undefined, bit: 1 << row };
  }
  return rules;
}

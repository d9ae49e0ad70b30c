/** Each kind of listener, with the setting that gives its port and the field that reports it. */
export const LISTENERS = {
  mqtt: { isHttp: false, isTls: false, setting: "port", field: "port" },
  mqtts: { isHttp: false, isTls: true, setting: "tls-port", field: "tlsPort" },
  http: { isHttp: true, isTls: false, setting: "http-port", field: "httpPort" },
  https: { isHttp: true, isTls: true, setting: "https-port", field: "httpsPort" },
} as const;

export type ListenerName = keyof typeof LISTENERS;

/** The ports that are bound. */
export type ListenerPorts = Partial<Record<(typeof LISTENERS)[ListenerName]["field"], number>>;

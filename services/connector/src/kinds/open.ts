import type { ConnectorConfig } from "../config/connector.ts";
import type { FarSide, NearSide } from "./kind.ts";
import { MqttBridge } from "./mqtt/bridge.ts";
import { NatsFarSide } from "./nats/far-side.ts";
import { Webhook } from "./webhook/webhook.ts";

/** Returns at once, whether or not the far side is there. */
export function openFarSide(config: ConnectorConfig, near: NearSide): FarSide {
  switch (config.type) {
    case "nats":
      return new NatsFarSide(config, near);
    case "webhook":
      return new Webhook(config, near);
    case "mqtt":
      return new MqttBridge(config, near);
  }
}

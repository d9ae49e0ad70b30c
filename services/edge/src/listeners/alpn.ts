// Where a firewall lets out only port 443, devices reach MQTT there by naming it in the TLS handshake.
import type { TLSSocket } from "node:tls";
import type { Stage } from "./intake.ts";

/** The registered name, and AWS IoT Core's. */
const MQTT = ["mqtt", "x-amzn-mqtt-ca"];
const HTTP = ["http/1.1", "x-amzn-http-ca"];

/**
 * The first that the client offers and we know. Node must agree to one or end the handshake, so
 * an unknown name, which a load balancer may route by, gets the port's own protocol. HTTP/2 cannot.
 */
export function chooseProtocol({ protocols }: { protocols: string[] }): string | undefined {
  const known = protocols.find((name) => MQTT.includes(name) || HTTP.includes(name));
  return known ?? protocols.find((name) => name !== "h2");
}

/** The stage after TLS on the HTTPS port. */
export function alpnStage(mqtt: Stage, http: Stage): Stage {
  return (socket, peer) => {
    const { alpnProtocol } = socket as TLSSocket;
    (alpnProtocol && MQTT.includes(alpnProtocol) ? mqtt : http)(socket, peer);
  };
}

/** One tenant's figures on this edge. Plain numbers, since some change with every packet. */
export class Stats {
  connections = 0;
  connectionsPeak = 0;
  subscriptions = 0;
  connects = 0;
  packetsReceived = 0;
  packetsSent = 0;
  bytesReceived = 0;
  bytesSent = 0;
  messagesReceived = 0;
  messagesSent = 0;
  messagesDropped = 0;
  /** Not a loss: nobody asked for them. */
  messagesWithNoSubscriber = 0;
}

export function addStats(sum: Stats, part: Stats): void {
  const peak = Math.max(sum.connectionsPeak, part.connectionsPeak);
  for (const name of Object.keys(sum) as (keyof Stats)[]) sum[name] += part[name];
  sum.connectionsPeak = peak;
}

/** What has passed over one connection. */
export class Traffic {
  messagesReceived = 0;
  bytesReceived = 0;
  messagesSent = 0;
  bytesSent = 0;
}

/** One client's figures on this edge. */
export class ClientStats extends Traffic {
  drops = 0;
  connects = 0;
}

export function addTraffic(sum: Traffic, part: Traffic): void {
  sum.messagesReceived += part.messagesReceived;
  sum.bytesReceived += part.bytesReceived;
  sum.messagesSent += part.messagesSent;
  sum.bytesSent += part.bytesSent;
}

export function moveTraffic(from: Traffic, to: Traffic): void {
  addTraffic(to, from);
  from.messagesReceived = from.bytesReceived = from.messagesSent = from.bytesSent = 0;
}

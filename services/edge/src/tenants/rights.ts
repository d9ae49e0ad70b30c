import type { Access, Device, Identity, Permits } from "@dunlin/access";
import type { Message } from "@dunlin/protocol";

/** What one client may do. It remembers its last verdicts, since messages come in runs. */
export class Rights {
  permits: Permits;
  private isUnrestricted: boolean;
  private publishTopic = "";
  private mayPublishThere = false;
  private receiveTopic = "";
  private mayReceiveThat = false;

  constructor(
    private readonly access: Access,
    readonly identity: Identity,
    readonly clientId: string,
  ) {
    this.permits = access.permitsOf(identity, clientId);
    this.isUnrestricted = this.permits.isUnrestricted;
  }

  get tenant(): string {
    return this.identity.tenant;
  }

  /** Unset unless the client is a registered device. */
  get device(): Device | undefined {
    return this.access.devices?.deviceOf(this.identity);
  }

  reload(): void {
    this.permits = this.access.permitsOf(this.identity, this.clientId);
    this.isUnrestricted = this.permits.isUnrestricted;
    this.publishTopic = this.receiveTopic = "";
  }

  mayConnect(): boolean {
    return this.permits.allows("connect", this.clientId);
  }

  maySubscribe(text: string): boolean {
    return this.permits.allows("subscribe", text);
  }

  mayPublish({ topic, retain }: Pick<Message, "topic" | "retain">): boolean {
    if (this.isUnrestricted) return true;
    if (topic !== this.publishTopic) this.mayPublishThere = this.permits.allows("publish", topic);
    this.publishTopic = topic;
    return this.mayPublishThere && (!retain || this.permits.allows("retain", topic));
  }

  mayReceive(topic: string): boolean {
    if (this.isUnrestricted) return true;
    if (topic !== this.receiveTopic) this.mayReceiveThat = this.permits.allows("receive", topic);
    this.receiveTopic = topic;
    return this.mayReceiveThat;
  }
}

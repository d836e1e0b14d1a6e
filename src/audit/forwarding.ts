// Sends the audit's events to wherever the settings say: syslog, an OpenTelemetry collector, or both.
import type { Environment } from '../base/environment.ts';
import type { Store } from '../base/store/store.ts';
import type { ForwardingSettings } from '../config/settings.ts';
import type { AuditEvent } from './chain.ts';
import { OtlpExporter } from './otlp/exporter.ts';
import { forwardToSyslog } from './syslog.ts';

export type ForwardingOptions = ForwardingSettings & {
  env?: Environment;
  notice?: ((text: string) => void) | undefined;
};

export type Forwarding = {
  /** Call it in the transaction that stores the event, so that a crash cannot leave it unsent and forgotten. */
  enqueue(event: AuditEvent): void;
  /** Call it after the commit. It never waits. */
  send(event: AuditEvent): void;
  /** As `send`, for an intent. If a collector is required, resolves to why it did not acknowledge the event. */
  sendIntent(event: AuditEvent): Promise<string | undefined> | undefined;
  /** Resolves to why the events up to this one must not be removed yet. */
  objectionToPrune(throughSeq: number): Promise<string | undefined>;
  close(): Promise<void>;
};

export function openForwarding(store: Store, options: ForwardingOptions): Forwarding | undefined {
  const { forward, otlp, pinned, env } = options;
  if (!forward && !otlp) return undefined;
  // A program that listens for no notices must not thereby hide that the audit is not leaving the machine.
  const notice = options.notice ?? ((text) => void ((pinned || otlp) && process.emitWarning(text, 'CordonWarning')));
  const syslog =
    forward && forwardToSyslog(store, { notice, env, pinnedBy: pinned?.forward ? pinned.file : undefined });
  const collector = otlp && new OtlpExporter(store, otlp, { notice, pinnedBy: pinned?.otlp ? pinned.file : undefined });

  function send(event: AuditEvent): void {
    syslog?.send(event);
    collector?.send(event.seq);
  }

  return {
    enqueue: (event) => collector?.enqueue(event.seq),
    send,
    sendIntent(event) {
      if (!otlp?.required) return void send(event);
      syslog?.send(event);
      return collector?.deliver(event.seq);
    },
    objectionToPrune: async (throughSeq) => collector?.objectionToPrune(throughSeq),
    close: async () => void (await Promise.all([syslog?.close(), collector?.close()])),
  };
}

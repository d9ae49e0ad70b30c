import { join } from "node:path";
import type { IDeployment, IStatefulSet } from "kubernetes-models/apps/v1";
import type { IHorizontalPodAutoscaler } from "kubernetes-models/autoscaling/v2";
import type { ICronJob } from "kubernetes-models/batch/v1";
import type { IIngress, INetworkPolicy } from "kubernetes-models/networking.k8s.io/v1";
import type { IPodDisruptionBudget } from "kubernetes-models/policy/v1";
import type {
  IConfigMap,
  IPersistentVolumeClaim,
  IPod,
  IPodTemplateSpec,
  ISecret,
  IService,
} from "kubernetes-models/v1";
import type {
  IPrometheusRule,
  IServiceMonitor,
} from "@kubernetes-models/prometheus-operator/monitoring.coreos.com/v1";
import { parseAllDocuments } from "yaml";
import { CLEAN_ENV, newFile, ROOT, run } from "./programs.ts";

export const CHART = join(ROOT, "deploy/k8s");
export const NAMESPACE = "iot";

type Manifest =
  | IConfigMap
  | ICronJob
  | IDeployment
  | IHorizontalPodAutoscaler
  | IIngress
  | INetworkPolicy
  | IPersistentVolumeClaim
  | IPod
  | IPodDisruptionBudget
  | IPrometheusRule
  | ISecret
  | IService
  | IServiceMonitor
  | IStatefulSet;

type Kind = Manifest["kind"];
type OfKind<K extends Kind> = Extract<Manifest, { kind: K }>;

/** Helm never sees a developer's own cluster. */
export function helm(args: string[], values: object = {}, kubeconfig = "/dev/null") {
  const hasValues = Object.keys(values).length > 0;
  const valuesFlag = hasValues ? ["--values", newFile("values.json", JSON.stringify(values))] : [];
  return run("helm", [...args, "--namespace", NAMESPACE, ...valuesFlag], {
    env: { ...CLEAN_ENV, KUBECONFIG: kubeconfig },
  });
}

/** What the chart renders. */
export class Release {
  private constructor(readonly manifests: Manifest[]) {}

  static async render(values: object = {}, name = "dunlin"): Promise<Release> {
    const documents = parseAllDocuments(await helm(["template", name, CHART], values));
    const [error] = documents.flatMap(({ errors }) => errors);
    if (error) throw error;
    return new Release(documents.map((document) => document.toJS()).filter(Boolean));
  }

  all<K extends Kind>(kind: K): OfKind<K>[] {
    return this.manifests.filter((each): each is OfKind<K> => each.kind === kind);
  }

  get<K extends Kind>(kind: K, name: string): OfKind<K> {
    const found = this.all(kind).find((each) => each.metadata!.name === name);
    if (!found) throw new Error(`The chart renders no ${kind} called ${name}`);
    return found;
  }

  /** Those of every workload, and of the test hook. */
  get pods(): IPodTemplateSpec[] {
    const workloads = [...this.all("Deployment"), ...this.all("StatefulSet")];
    const jobs = this.all("CronJob").map(({ spec }) => spec!.jobTemplate);
    return [...[...workloads, ...jobs].map(({ spec }) => spec!.template), ...this.all("Pod")];
  }

  pod(component: "edge" | "matcher" | "connector" | "nats" | "test" | "backup"): IPodTemplateSpec {
    return this.pods.find(({ spec }) => spec!.containers[0]!.name === component)!;
  }

  /** By name, with their keys decoded. */
  get secrets(): Record<string, Record<string, string>> {
    const decode = ([key, value]: [string, string]) => [key, atob(value)];
    return Object.fromEntries(
      this.all("Secret").map(({ metadata, data }) => [
        metadata!.name,
        Object.fromEntries(Object.entries(data!).map(decode)),
      ]),
    );
  }
}

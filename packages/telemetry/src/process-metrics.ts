import { getHeapStatistics } from "node:v8";
import { gauge, Histogram, type Metric } from "./metric.ts";

const PROBE_MS = 100;

/**
 * Starts to time the event loop, and returns what reads this process's metrics. prom-client's default
 * metrics come as a set of 31, which has only three of these and walks every socket at each scrape.
 */
export function watchProcess(version: string): () => Metric[] {
  // A histogram of ours, since Node's own gives percentiles, which cannot be summed over pods.
  const delay = new Histogram([0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5]);
  let probedAtMs = performance.now();
  setInterval(() => {
    const nowMs = performance.now();
    delay.observe(Math.max(nowMs - probedAtMs - PROBE_MS, 0) / 1000);
    probedAtMs = nowMs;
  }, PROBE_MS).unref();

  return () => {
    const { user, system } = process.cpuUsage();
    const heap = getHeapStatistics();
    return [
      gauge("build_info", "The release that is running.", [[{ version }, 1]]),
      {
        name: "event_loop_delay_seconds",
        help: "How late a timer fires, sampled ten times a second.",
        type: "histogram",
        value: delay,
      },
      {
        name: "process_cpu_seconds_total",
        help: "User and system CPU time.",
        type: "counter",
        value: (user + system) / 1e6,
      },
      gauge("process_start_time_seconds", "When the process began.", performance.timeOrigin / 1000),
      gauge("process_resident_memory_bytes", "Resident memory.", process.memoryUsage.rss()),
      gauge("process_heap_used_bytes", "JavaScript heap in use.", heap.used_heap_size),
      gauge(
        "process_heap_limit_bytes",
        "The most that the heap may grow to.",
        heap.heap_size_limit,
      ),
    ];
  };
}

import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Blocks of ports below those that `freePort` gives. */
const PORTS = { first: 2000, each: 200 };
let started = 0;

/** Ray Serve in its quickest mode, with ports and files apart from those of any other that is paused. */
export function rayEnvironment() {
  const port = PORTS.first + PORTS.each * started++;
  const folder = join(tmpdir(), String(port));
  const serve = {
    THROUGHPUT_OPTIMIZED: 1,
    ENABLE_HA_PROXY: 1,
    PROXY_READY_CHECK_TIMEOUT_S: 120,
    HAPROXY_METRICS_PORT: port,
    HAPROXY_STATS_PORT: port + 1,
    FALLBACK_PROXY_HTTP_PORT: port + 2,
    FALLBACK_PROXY_GRPC_PORT: port + 3,
    DIRECT_INGRESS_MIN_HTTP_PORT: port + 4,
    DIRECT_INGRESS_MAX_HTTP_PORT: port + 99,
    DIRECT_INGRESS_MIN_GRPC_PORT: port + 100,
    DIRECT_INGRESS_MAX_GRPC_PORT: port + 199,
    HAPROXY_CONFIG_FILE_LOC: join(folder, 'haproxy.cfg'),
    HAPROXY_SOCKET_PATH: join(folder, 'admin.sock'),
    HAPROXY_EXPORTER_SOCKET_PATH: join(folder, 'exporter.sock'),
    HAPROXY_METRICS_SOCKET_PATH: join(folder, 'metrics.sock'),
    HAPROXY_SERVER_STATE_BASE: folder,
    HAPROXY_SERVER_STATE_FILE: join(folder, 'state'),
  };
  return {
    ...Object.fromEntries(Object.entries(serve).map(([name, value]) => [`RAY_SERVE_${name}`, String(value)])),
    RAY_TMPDIR: tmpdir(),
    RAY_USAGE_STATS_ENABLED: '0',
    // One machine, so that it takes loopback for its address and seeks no route outward.
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: '0',
    RAY_raylet_start_wait_time_s: '180',
    // So that a pause is not taken for a death.
    RAY_health_check_failure_threshold: '100000',
    RAY_gcs_rpc_server_reconnect_timeout_s: '3600',
    RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S: '3600',
  };
}

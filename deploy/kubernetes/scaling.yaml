apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: sluice
spec:
  selector:
    matchLabels: { app: sluice-gateway }
  endpoints:
    - port: http
      interval: 5s
      authorization:
        credentials: { name: sluice-keys, key: OPS_KEY }
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: sluice-worker
spec:
  scaleTargetRef: { name: sluice-worker }
  minReplicaCount: 0
  maxReplicaCount: 20
  pollingInterval: 5
  cooldownPeriod: 300
  # The first worker must live long enough to publish the catalogue, or no job could be accepted.
  initialCooldownPeriod: 600
  # Every gateway reports the whole queue, hence `max`.
  triggers:
    - type: prometheus
      name: backlog
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: sum(max by (target) (sluice_backlog_jobs + sluice_running_jobs))
        # Jobs for each worker pod.
        threshold: "200"
    # Light traffic leaves no backlog to be seen, and must still keep one worker.
    - type: prometheus
      name: traffic
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: clamp_max(sum(increase(sluice_jobs_accepted_total[2m])) + sum(increase(sluice_deliveries_total[2m])), 1)
        threshold: "1"

apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: reaperd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: reaperd
  jobLabel: app.kubernetes.io/name # job="reaperd", which the alerts and the dashboard look for
  podMetricsEndpoints:
    - port: http
      interval: 30s
      relabelings:
        # An alert should name the node, not the pod's address.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        # So that a node's series go on when its pod is replaced.
        - {action: labeldrop, regex: pod}

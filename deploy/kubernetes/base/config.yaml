# The pod's own network, for the probes and Prometheus.
listen: ":7327"
web:
  # true would show project names and paths to every pod in the cluster.
  public_status: false
state_dir: /var/lib/reaperd
log: {format: json}

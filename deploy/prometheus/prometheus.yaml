# An example to merge into your own configuration.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: reaperd # the alerts and the dashboard look for this name
    # When the hosts have a web.config_file:
    # scheme: https
    # tls_config: {ca_file: reaperd-ca.pem}
    # basic_auth: {username: prometheus, password_file: reaperd-password}
    static_configs:
      # Each host needs `listen: ":7327"`, since by default reaperd listens on loopback only.
      - targets: ["runner-1.example.com:7327", "runner-2.example.com:7327"]
      # ReaperdDown leaves out hosts with this label.
      - targets: ["laptop.example.com:7327"]
        labels: {may_sleep: "true"}

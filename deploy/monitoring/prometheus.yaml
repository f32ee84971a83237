# To merge into Prometheus's own. Make the token with:
#   drover web token --metrics >/etc/prometheus/drover-token && chown prometheus /etc/prometheus/drover-token
rule_files: [alerts.yaml]

scrape_configs:
  - job_name: drover
    authorization: {credentials_file: drover-token}
    # With standbys, list every controller. Only the leader answers.
    static_configs: [{targets: ["127.0.0.1:7819"]}]

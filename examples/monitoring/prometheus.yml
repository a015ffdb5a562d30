global:
  scrape_interval: 5s # Grafana's data source repeats this as timeInterval.
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: troupe # The alert rules select this name.
    static_configs:
      - targets: ["troupe:8000"]

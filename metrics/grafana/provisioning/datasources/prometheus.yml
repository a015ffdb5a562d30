apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL # Grafana takes it from its environment.
    isDefault: true
    jsonData:
      timeInterval: 5s # Prometheus's scrape_interval; rates are taken over at least four of them.

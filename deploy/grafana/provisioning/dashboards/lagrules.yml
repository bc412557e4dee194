apiVersion: 1
providers:
  - name: lagrules
    type: file
    options:
      path: /etc/grafana/dashboards

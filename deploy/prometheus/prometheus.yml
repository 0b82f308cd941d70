global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: linkstream
    dns_sd_configs: # Compose gives a service's name one address per replica
      - names: [stream, refresh]
        type: A
        port: 9464

global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # Each replica counts its own requests, so each is scraped, not nginx.
  - job_name: milliner
    authorization:
      credentials_file: /keys/metrics/key
    dns_sd_configs:
      - { names: [server], type: A, port: 8000, refresh_interval: 10s }

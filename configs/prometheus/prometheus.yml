# Scrapes the fleet of configs/fleet.toml. List every node: any of them may become master.

global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  # The alerts take each job whose name begins with "greylag" for one fleet.
  - job_name: greylag
    static_configs:
      - targets: ["127.0.0.1:9701", "127.0.0.1:9702", "127.0.0.1:9703"]

    # Off loopback, give it a copy of the fleet's token_file.
    # authorization:
    #   credentials_file: api.token

    # For nodes whose `http` begins with https://, name the CA of their http_certificate.
    # scheme: https
    # tls_config:
    #   ca_file: http-ca.pem

# Two deployments, as Heat would list them for a server.
deployments:
  # With no grant, this hook can write its own config dir and nothing else.
  - id: hello-settings
    name: settings
    group: json-file
    config:
      greeting.json: {language: en}

  # hello-policy.toml lets scripts run, confined: not root, no network, no writing elsewhere.
  - id: hello-greeting
    name: greeting
    group: script
    inputs:
      - {name: who, type: String, value: world}
    outputs:
      - {name: greeting}
    config: |
      #!/bin/sh
      mkdir /var/hello 2> /dev/null || echo "the sandbox keeps me out of /var"
      printf 'Hello, %s!' "$who" > "$heat_outputs_path.greeting"

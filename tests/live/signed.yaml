heat_template_version: 2021-04-16
description: Each kind of config, signed. The test writes and signs the files.

parameters:
  more_inputs: {type: json, default: {}}

resources:
  server:
    type: OS::Heat::DeployedServer

  report_config:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      config: {get_file: windows.sh}
      inputs:
        - {name: port, type: Number, default: 8080}
        - {name: debug, type: Boolean}
        - {name: unset}
      outputs: [{name: result}]
      options:
        signature: {get_file: windows.sh.minisig}
        tool: {fast: true, level: 2}
  report:
    type: OS::Heat::SoftwareDeployment
    properties:
      server: {get_resource: server}
      config: {get_resource: report_config}
      signal_transport: ZAQAR_SIGNAL
      input_values: {debug: true, word: hello}

  block_config:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      config: |-
        #!/bin/sh
        echo block
      options: {signature: {get_file: block.sh.minisig}}
  block:
    type: OS::Heat::SoftwareDeployment
    properties:
      server: {get_resource: server}
      config: {get_resource: block_config}
      input_values: {get_param: more_inputs}

  settings_config:
    type: OS::Heat::StructuredConfig
    properties:
      group: json-file
      config:
        /etc/example.json:
          ratio: 1.5
          workers: {get_input: workers}
      options: {signature: {get_file: settings.yaml.minisig}}
  settings:
    type: OS::Heat::StructuredDeployment
    properties:
      server: {get_resource: server}
      config: {get_resource: settings_config}
      signal_transport: HEAT_SIGNAL
      input_values: {workers: 4}

  app_config:
    type: OS::Heat::SoftwareComponent
    properties:
      configs:
        - {tool: script, config: {get_file: create.sh}}
        - {tool: script, actions: [DELETE], config: touch "$HEATSHIELD_ROOT/deleted"}
      outputs: [{name: result}]
      options: {signature: {get_file: app.yaml.minisig}}
  app:
    type: OS::Heat::SoftwareDeployment
    properties:
      server: {get_resource: server}
      config: {get_resource: app_config}
      signal_transport: TEMP_URL_SIGNAL

outputs:
  report:
    value: {get_attr: [report, result]}
  component:
    value: {get_attr: [app, result]}

heat_template_version: 2016-10-14
description: A server from a stock image, and one script that runs on it.

parameters:
  image: {type: string}
  flavor: {type: string}
  network: {type: string}

resources:
  agent:
    type: Heat::InstallConfigAgent

  server:
    type: OS::Nova::Server
    properties:
      image: {get_param: image}
      flavor: {get_param: flavor}
      networks: [{network: {get_param: network}}]
      software_config_transport: POLL_SERVER_HEAT
      user_data_format: SOFTWARE_CONFIG
      user_data: {get_attr: [agent, config]}

  greet:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      inputs: [{name: name}]
      outputs: [{name: greeting}]
      config: |
        #!/bin/sh
        printf 'Hello, %s' "$name" > "$heat_outputs_path.greeting"

  deployment:
    type: OS::Heat::SoftwareDeployment
    properties:
      server: {get_resource: server}
      config: {get_resource: greet}
      signal_transport: HEAT_SIGNAL
      input_values: {name: Heat}

outputs:
  greeting:
    value: {get_attr: [deployment, greeting]}

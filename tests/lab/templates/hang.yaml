heat_template_version: 2021-04-16
description: A script that ignores SIGTERM and never ends, unless hang is "no".

parameters:
  transport:
    type: string
    default: POLL_SERVER_CFN
    constraints:
      - allowed_values: [POLL_SERVER_CFN, POLL_SERVER_HEAT, POLL_TEMP_URL, ZAQAR_MESSAGE]
  hang:
    type: string
    default: "yes"
  mark:
    type: string
    default: hanging
    description: An input by which the script's processes can be found.

resources:
  server:
    type: OS::Heat::DeployedServer
    properties:
      software_config_transport: {get_param: transport}

  config:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      inputs: [{name: hang}, {name: mark}]
      outputs:
        - {name: result}
        - {name: problem, error_output: true}
      config: |
        #!/bin/sh
        if [ "$hang" = no ]; then
            printf mended > "$heat_outputs_path.result"
            exit
        fi
        trap '' TERM
        setsid -f sleep 3600
        sleep 3600 &
        wait

  deployment:
    type: OS::Heat::SoftwareDeployment
    properties:
      name: stuck
      server: {get_resource: server}
      config: {get_resource: config}
      input_values: {hang: {get_param: hang}, mark: {get_param: mark}}

outputs:
  result:
    value: {get_attr: [deployment, result]}

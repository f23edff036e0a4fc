heat_template_version: 2021-04-16
description: Runs the hook starter-name on a server that has it installed.

parameters:
  name:
    type: string
    default: world

resources:
  # A machine that exists already. An OS::Nova::Server with
  # `user_data_format: SOFTWARE_CONFIG` works the same way.
  server:
    type: OS::Heat::DeployedServer
    properties:
      software_config_transport: POLL_SERVER_HEAT

  config:
    type: OS::Heat::SoftwareConfig
    properties:
      group: "starter-name"
      inputs:
        - name: name
      outputs:
        - name: greeting
        - name: error
          error_output: true

  deployment:
    type: OS::Heat::SoftwareDeployment
    properties:
      server: {get_resource: server}
      config: {get_resource: config}
      signal_transport: HEAT_SIGNAL
      input_values:
        name: {get_param: name}

outputs:
  greeting:
    value: {get_attr: [deployment, greeting]}

heat_template_version: 2021-04-16
description: Three scripts, one after another, on a server that the test boots.

parameters:
  transport: {type: string}
  first_script: {type: string}
  second_script: {type: string}
  third_script: {type: string}

resources:
  server:
    type: OS::Heat::DeployedServer
    properties:
      software_config_transport: {get_param: transport}

  first_config:
    type: OS::Heat::SoftwareConfig
    properties: {group: script, config: {get_param: first_script}}
  first:
    type: OS::Heat::SoftwareDeployment
    properties:
      server: {get_resource: server}
      config: {get_resource: first_config}
      signal_transport: HEAT_SIGNAL

  second_config:
    type: OS::Heat::SoftwareConfig
    properties: {group: script, config: {get_param: second_script}}
  second:
    type: OS::Heat::SoftwareDeployment
    depends_on: first
    properties:
      server: {get_resource: server}
      config: {get_resource: second_config}
      signal_transport: HEAT_SIGNAL

  third_config:
    type: OS::Heat::SoftwareConfig
    properties: {group: script, config: {get_param: third_script}}
  third:
    type: OS::Heat::SoftwareDeployment
    depends_on: second
    properties:
      server: {get_resource: server}
      config: {get_resource: third_config}
      signal_transport: HEAT_SIGNAL

outputs:
  first:
    value: {get_attr: [first, deploy_stdout]}
  second:
    value: {get_attr: [second, deploy_stdout]}

heat_template_version: 2021-04-16
description: Lets only the networks of a published list reach the site `shop`

parameters:
  url: {type: string}
  also: {type: comma_delimited_list, default: []}

resources:
  server:
    type: OS::Heat::DeployedServer
    properties: {software_config_transport: POLL_SERVER_HEAT}

  config:
    type: OS::Heat::SoftwareConfig
    properties:
      group: nginx-allowlist
      inputs:
        - {name: site}
        - {name: url}
        - {name: also, type: CommaDelimitedList}
      outputs:
        - {name: file}
        - {name: networks, type: Number}

  deployment:
    type: OS::Heat::SoftwareDeployment
    properties:
      server: {get_resource: server}
      config: {get_resource: config}
      signal_transport: HEAT_SIGNAL
      actions: [CREATE, UPDATE, DELETE]
      input_values: {site: shop, url: {get_param: url}, also: {get_param: also}}

outputs:
  file: {value: {get_attr: [deployment, file]}}
  networks: {value: {get_attr: [deployment, networks]}}

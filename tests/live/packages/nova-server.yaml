heat_template_version: 2021-04-16
description: Stands in for OS::Nova::Server, which the lab lacks, and shows what its guest would be given.

parameters:
  image: {type: string}
  flavor: {type: string}
  key_name: {type: string, default: ""}
  networks: {type: json}
  software_config_transport: {type: string}
  user_data_format: {type: string}
  user_data: {type: string, default: ""}

resources:
  server:
    type: OS::Heat::DeployedServer
    properties:
      software_config_transport: {get_param: software_config_transport}

outputs:
  OS::stack_id:
    value: {get_resource: server}
  user_data:
    value: {get_param: user_data}
  settings:
    value: {get_attr: [server, os_collect_config]}

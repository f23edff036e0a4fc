heat_template_version: 2021-04-16
description: One script on many servers at once.

parameters:
  count:
    type: number
    default: 3

resources:
  servers:
    type: OS::Heat::ResourceGroup
    properties:
      count: {get_param: count}
      resource_def: {type: OS::Heat::DeployedServer}

  config:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      outputs: [{name: result}]
      config: |
        #!/bin/sh
        printf done > "$heat_outputs_path.result"

  deployments:
    type: OS::Heat::SoftwareDeploymentGroup
    properties:
      servers: {get_attr: [servers, refs_map]}
      config: {get_resource: config}

outputs:
  results:
    value: {get_attr: [deployments, result]}

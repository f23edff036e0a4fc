heat_template_version: 2021-04-16
description: >
  A template that brings its own hook. The server's policy must accept it, as policy-lab.toml does.

parameters:
  component:
    type: string
    description: What `base64 hook.wasm` prints.
  sha256:
    type: string
    description: What `sha256sum hook.wasm` prints, less the file's name.
  signature:
    type: string
    description: The content of hook.wasm.minisig, from `heatshield hook sign`.
  config:
    type: string
    default: ""

resources:
  # For a server that Heat creates, use OS::Nova::Server with user_data_format: SOFTWARE_CONFIG.
  server:
    type: OS::Heat::DeployedServer

  hook:
    type: OS::Heat::SoftwareConfig
    properties:
      group: wasm
      options:
        component:
          base64: {get_param: component}
          sha256: {get_param: sha256}
          signature: {get_param: signature}
      config: {get_param: config}
      outputs: [{name: result}, {name: problem, error_output: true}]

  deployment:
    type: OS::Heat::SoftwareDeployment
    properties:
      server: {get_resource: server}
      config: {get_resource: hook}

outputs:
  result:
    value: {get_attr: [deployment, result]}

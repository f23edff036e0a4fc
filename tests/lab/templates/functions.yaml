heat_template_version: wallaby
description: The corners of HOT in which a reader of templates could differ from Heat.

parameters:
  text: {type: string, default: yes}
  version: {type: string, default: 1.10}
  whole: {type: number, default: "007"}
  fraction: {type: number, default: "2.50"}
  flag: {type: boolean, default: "Y"}
  words: {type: comma_delimited_list, default: "a, b,,c"}
  mixed: {type: comma_delimited_list, default: [1, true, x]}
  tree: {type: json, default: '{"z": [1, {"k": "é"}], "a": null}'}

conditions:
  is_seven: {equals: [{get_param: whole}, 7.0]}
  is_not: {not: is_seven}
  both: {and: [is_seven, {get_param: flag}, {or: [is_not, {contains: [c, {get_param: words}]}]}]}

resources:
  server:
    type: OS::Heat::DeployedServer

  shared:
    type: OS::Heat::Value
    properties:
      value: {ports: [80, 443]}

  script:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      options: {mode: 0644}
      inputs:
        - {name: string, default: 5, description: Text.}
        - {name: truth, default: on, replace_on_change: true}
        - {name: number, type: Number, default: "1.5"}
        - {name: blank, type: Number, default: ""}
        - {name: boolean, type: Boolean, default: "TRUE"}
        - {name: unset_boolean, type: Boolean}
        - {name: list, type: CommaDelimitedList, default: "a,b"}
        - {name: unset_list, type: CommaDelimitedList}
        - {name: json_list, type: Json, default: [1, a]}
        - {name: unset_json, type: Json}
        - {name: given_null, type: Number, default: 3}
      outputs:
        - {name: result, type: Json, description: All of it.}
        - {name: problem, error_output: true}
      config:
        str_replace:
          template: $a $ab $abc $b|$none|$tree|$flag|$fraction
          params:
            $a: $b
            $ab: $a
            $b: {get_param: whole}
            $none: null
            $tree: {get_param: tree}
            $flag: {get_param: flag}
            $fraction: {get_param: fraction}

  first:
    type: OS::Heat::SoftwareDeployment
    condition: both
    properties:
      name: named
      server: {get_resource: server}
      config: {get_resource: script}
      input_values:
        given_null: null
        deploy_action: shadowed
        text: {get_param: text}
        version: {get_param: version}
        left_out: {if: [is_not, never]}

  never:
    type: OS::Heat::SoftwareDeployment
    condition: is_not
    properties: {server: {get_resource: server}, config: {get_resource: script}}

  on_update:
    type: OS::Heat::SoftwareDeployment
    properties: {server: {get_resource: server}, config: {get_resource: script}, actions: [UPDATE]}

  without_config:
    type: OS::Heat::SoftwareDeployment
    properties: {server: {get_resource: server}}

  data:
    type: OS::Heat::StructuredConfig
    properties:
      config:
        base: &base {a: 1, b: 2}
        merged: {<<: *base, b: 3, 80: http}
        scalars: [no, Off, y, ~, 0644, 089, 0x1F, 1_000, 22:22, 80:80, 1.10, 1e3, 1.0e+3, 2016-10-14]
        parameters: [{get_param: words}, {get_param: mixed}, {get_param: [tree, z, "1", k]}]
        nowhere: {get_param: [tree, nothing, here]}
        joined: {list_join: ["-", [a, null, {b: 1, a: 2}], null, {get_param: words}]}
        split: [{str_split: [",", "a,b"]}, {str_split: [",", "a,b", -1]}]
        lists: {list_concat_unique: [[1, 2], null, [2, {if: [is_not, 3]}, 4]]}
        maps: {map_replace: [{map_merge: [{a: x}, {a: y, b: z}]}, {keys: {a: c}, values: {z: 0}}]}
        attributes:
          - {get_attr: [shared, value, ports, 1]}
          - {get_attr: [script, config]}
          - {get_attr: [first, deploy_status_code]}
          - {get_attr: [on_update, result]}
        inputs: [{take: earlier}, {take: absent}, {take: deploy_action}, {get_input: earlier}]

  second:
    type: OS::Heat::StructuredDeployment
    depends_on: [never, without_config]
    properties:
      server: {get_resource: server}
      config: {get_resource: data}
      input_key: take
      input_values: {earlier: {get_attr: [first, result]}}

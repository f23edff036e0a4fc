;; The least that fits the world `hook`. Tests fill in the two marked places.
(component
  (core module $hook
    (memory (export "memory") 1)
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024)
    ;; Address 0 holds zeros, which read as success with no outputs.
    (func (export "apply") (param i32) (result i32) i32.const 0)
    (func $start
      ;; START
    )
    (start $start)
    ;; FUNCTIONS
  )
  (core instance $hook (instantiate $hook))

  (import "heatshield:hook/types@1.0.0" (instance $types
    (type $entry-fields (record (field "name" string) (field "value" string)))
    (export "entry" (type $entry (eq $entry-fields)))
    (type $output-fields (record (field "name" string) (field "error-output" bool)))
    (export "declared-output" (type $output (eq $output-fields)))
    (type $deployment-fields (record
      (field "id" string) (field "name" string) (field "group" string) (field "action" string)
      (field "config" string) (field "options" (list $entry)) (field "inputs" (list $entry))
      (field "outputs" (list $output)) (field "config-dir" string)))
    (export "deployment" (type (eq $deployment-fields)))
    (type $failure-fields (record
      (field "error-output" string) (field "status-code" s32) (field "outputs" (list $entry))))
    (export "failure" (type (eq $failure-fields)))))
  (alias export $types "entry" (type $entry))
  (alias export $types "deployment" (type $deployment))
  (alias export $types "failure" (type $failure))

  (func $apply (param "deployment" $deployment) (result (result (list $entry) (error $failure)))
    (canon lift (core func $hook "apply")
      (memory (core memory $hook "memory")) (realloc (core func $hook "realloc"))))
  (instance $handler (export "apply" (func $apply)))
  (export "heatshield:hook/handler@1.0.0" (instance $handler)))

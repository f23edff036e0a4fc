package main

import "heatshield/hook"

func init() { hook.Handle(apply) }

// Go needs a main, but the host never calls it.
func main() {}

func apply(d *hook.Deployment) (hook.Outputs, error) {
	name, err := hook.Input[string](d, "name")
	if err != nil {
		return nil, err
	}
	return hook.Outputs{"greeting": "Hello, " + name + "!"}, nil
}

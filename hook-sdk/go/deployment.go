package hook

import (
	"fmt"
	"reflect"
)

// Deployment is one piece of work from Heat. Its values are as encoding/json decodes them, with
// numbers as json.Number; [Input] and its kin read them as the type that you want.
type Deployment struct {
	// ID is new for every action and update. It is safe to use as a file name.
	ID string
	// Name lasts across updates only if the template sets it, and need not be unique. Check it
	// before use in a path.
	Name string
	// Group is the group that chose this hook.
	Group string
	// Action is CREATE, UPDATE, DELETE, SUSPEND or RESUME.
	Action string
	// Config is a string or an object.
	Config any
	// Options are settings for the hook itself.
	Options map[string]any
	// Inputs are the template's inputs and those that Heat adds.
	Inputs map[string]any
	// Outputs are the outputs that the template asks for.
	Outputs []DeclaredOutput
	// ConfigDir is the directory that the hook may always write. In the sandbox it is the current one.
	ConfigDir string
	// Key is the same for every action and update of one resource of one stack. It is safe to use
	// as a file name.
	Key string
}

// DeclaredOutput is an output that the template asks for.
type DeclaredOutput struct {
	Name string `json:"name"`
	// ErrorOutput says whether Heat fails the deployment when the output is present.
	ErrorOutput bool `json:"error_output"`
}

// Document returns the deployment as Heat sent it, less withheld inputs.
func (d *Deployment) Document() map[string]any { return hostDocument(d) }

// Input returns one input as a T. Ask for a pointer if it may be absent.
//
// Heat does not hold values to their declared type, so "8080" reads as a number, "true" as a
// bool, "a,b" as a slice, and anything as a string. Errors name the input but never its value.
func Input[T any](d *Deployment, name string) (T, error) {
	return read[T]("input", func(target reflect.Value) error { return member(target, d.Inputs, name) })
}

// Inputs returns all inputs as a struct, with the conversions of [Input]. A field takes the input
// that its json tag names. It is required unless it is a pointer or is tagged omitempty.
func Inputs[T any](d *Deployment) (T, error) { return whole[T]("input", d.Inputs) }

// Option returns one option as a T. Ask for a pointer if it may be absent.
func Option[T any](d *Deployment, name string) (T, error) {
	return read[T]("option", func(target reflect.Value) error { return member(target, d.Options, name) })
}

// Options returns all options as a struct.
func Options[T any](d *Deployment) (T, error) { return whole[T]("option", d.Options) }

// Config returns the config as a T. Unless T is a string, text that holds JSON reads as that JSON.
func Config[T any](d *Deployment) (T, error) { return whole[T]("config", d.Config) }

func whole[T any](kind string, value any) (T, error) {
	return read[T](kind, func(target reflect.Value) error { return convert(target, "it", value) })
}

func read[T any](kind string, fill func(reflect.Value) error) (T, error) {
	var result T
	if err := fill(reflect.ValueOf(&result).Elem()); err != nil {
		var zero T
		return zero, fmt.Errorf("bad %s: %w", kind, err)
	}
	return result, nil
}

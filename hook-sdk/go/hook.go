// Package hook is for writing heatshield hooks in Go.
//
// A hook is one function, registered in init because main never runs:
//
//	func init() { hook.Handle(apply) }
//	func main() {}
//
//	func apply(d *hook.Deployment) (hook.Outputs, error) {
//		name, err := hook.Input[string](d, "name")
//		if err != nil {
//			return nil, err
//		}
//		return hook.Outputs{"greeting": "Hello, " + name + "!"}, nil
//	}
//
// The package also works natively, so a test can call apply with a [Deployment] literal.
package hook

import (
	"fmt"
	"os"
	"runtime/debug"
)

// Outputs are the values that a hook hands back to the template. Each is sent as JSON.
type Outputs map[string]any

// Failure is an error that also sets the status and outputs of the failed deployment. Any other
// error fails it with status 1. An error's text reaches Heat, so keep secrets out of it.
type Failure struct {
	// Message ends deploy_stderr and fills the first error output. Leave it empty when a
	// program's own output says it all.
	Message string
	// Status becomes deploy_status_code. 0 becomes 1.
	Status int
	// Outputs go along with the failure.
	Outputs Outputs
}

func (f *Failure) Error() string { return f.Message }

var (
	handler func(*Deployment) (Outputs, error)
	pruner  func(string, []*Deployment) error
)

// Handle makes apply the function that carries out each deployment. Call it from init.
func Handle(apply func(d *Deployment) (Outputs, error)) { handler = apply }

// HandlePrune makes prune the function that is called before every refresh, with the config dir
// and the group's current deployments. Call it from init, and set prune = true in hook.toml.
func HandlePrune(prune func(configDir string, current []*Deployment) error) { pruner = prune }

// Hostname returns the machine's host name, as os.Hostname does. Policy must grant exec, or
// read = ["/etc/hostname"].
func Hostname() (string, error) {
	name, err := hostName()
	if err != nil {
		return "", fmt.Errorf("failed to get the host name: %w", err)
	}
	return name, nil
}

// within calls work in the config dir, and turns a panic into an error.
func within(configDir string, work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			os.Stderr.Write(debug.Stack())
			err = fmt.Errorf("the hook panicked: %v", cause)
		}
	}()
	if err := os.Chdir(configDir); err != nil {
		return err
	}
	go notePlaces()
	return work()
}

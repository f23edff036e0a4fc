package hook

import (
	"errors"
	"time"
)

// Why a program did not run to its end. Test for them with errors.Is.
var (
	ErrDenied   = errors.New("policy does not grant exec")
	ErrNotFound = errors.New("the program is not installed")
	ErrTimedOut = errors.New("the program did not finish in time")
)

// Cmd is a native program to run. No shell is involved, so arguments stay text. The hook's policy
// must say exec = "confined" or exec = "host".
type Cmd struct {
	// Program is a path, or a name to look up on the host's PATH.
	Program string
	Args    []string
	// Env is added to the environment that the host provides.
	Env map[string]string
	// Dir is where it runs. Empty means the config dir.
	Dir   string
	Stdin []byte
	// Timeout, unless zero, is how long it may run before it is killed.
	Timeout time.Duration
}

// Finished is a program that has exited.
type Finished struct {
	// Code is the exit status, or minus the number of the signal that ended the program.
	Code   int
	Stdout []byte
	Stderr []byte
}

// output is where a program's output goes.
type output int

const (
	stream output = iota
	capture
	tee
)

// Command returns a Cmd that runs program with args.
func Command(program string, args ...string) *Cmd { return &Cmd{Program: program, Args: args} }

// Run runs the program and returns its status; one that is not zero is no error. Its output goes
// to the deployment's log and to Heat.
func (c *Cmd) Run() (int, error) {
	finished, err := hostRun(c, stream)
	return finished.Code, err
}

// Capture runs the program and returns its output, which goes nowhere else.
func (c *Cmd) Capture() (Finished, error) { return hostRun(c, capture) }

// Tee is like [Cmd.Run], and also returns the last 4 MiB of each stream.
func (c *Cmd) Tee() (Finished, error) { return hostRun(c, tee) }

// runError is one of the errors above, in the host's words.
type runError struct {
	kind    error
	message string
}

func (e runError) Error() string { return e.message }
func (e runError) Unwrap() error { return e.kind }

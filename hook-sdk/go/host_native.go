//go:build !wasip1

package hook

// The host's functions outside the sandbox, so that hooks can be unit-tested natively.

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

func hostDocument(d *Deployment) map[string]any {
	inputs := []any{}
	for name, value := range d.Inputs {
		inputs = append(inputs, map[string]any{"name": name, "value": value})
	}
	outputs, _ := shaped[[]any](d.Outputs)
	return map[string]any{
		"id": d.ID, "name": d.Name, "group": d.Group, "config": d.Config,
		"options": d.Options, "inputs": inputs, "outputs": outputs,
	}
}

func hostSetMode(path string, mode fs.FileMode) error { return os.Chmod(path, mode) }

func hostSetOwner(path string, _ Owner) error {
	_, err := os.Stat(path)
	return err
}

func hostWrite(path string, content []byte, mode fs.FileMode, _ Owner) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".heatshield-draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(content)
	if err = errors.Join(err, draft.Chmod(mode), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

func hostSymlink(target, path string) error {
	if _, err := os.Readlink(path); err == nil {
		// If it stays, making the new one fails.
		_ = os.Remove(path)
	}
	return os.Symlink(target, path)
}

func hostName() (string, error) { return os.Hostname() }

// Natively, go test says where a test was when it ran out of time.
func notePlaces() {}

// A unit test must not restart the services of the machine that it runs on.
var errNoHost = errors.New("units can be reached only under heatshield; use `heatshield hook run`")

func hostControl(UnitAction, string) error { return errNoHost }
func hostDaemonReload() error              { return errNoHost }
func hostIsActive(string) (bool, error)    { return false, errNoHost }
func hostIsEnabled(string) (bool, error)   { return false, errNoHost }

func hostRun(c *Cmd, to output) (Finished, error) {
	limit := context.Background()
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		limit, cancel = context.WithTimeout(limit, c.Timeout)
		defer cancel()
	}
	var stdout, stderr bytes.Buffer
	native := exec.CommandContext(limit, c.Program, c.Args...)
	native.Dir, native.Env = c.Dir, os.Environ()
	for name, value := range c.Env {
		native.Env = append(native.Env, name+"="+value)
	}
	native.Stdin, native.Stdout, native.Stderr = bytes.NewReader(c.Stdin), &stdout, &stderr
	// A service that the program starts may hold its pipes for ever.
	native.WaitDelay = time.Second

	switch err := native.Run(); {
	case limit.Err() != nil:
		return Finished{}, ErrTimedOut
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		return Finished{}, runError{ErrNotFound, c.Program + " is not installed"}
	case native.ProcessState == nil:
		return Finished{}, err
	}
	finished := Finished{native.ProcessState.ExitCode(), stdout.Bytes(), stderr.Bytes()}
	if status := native.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		finished.Code = -int(status.Signal())
	}
	if to != capture {
		os.Stdout.Write(finished.Stdout)
		os.Stderr.Write(finished.Stderr)
	}
	return finished, nil
}

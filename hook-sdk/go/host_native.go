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

func hostCreate(path string, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	return errors.Join(file.Chmod(mode), file.Close())
}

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

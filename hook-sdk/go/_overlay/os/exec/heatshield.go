package exec

// The host runs a program to its end in one call.

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// The host gives a program its own environment, to which the hook's changes are added.
var firstEnvironment = os.Environ()

var firstPath = os.Getenv("PATH")

// Command leaves it to the host to find the program, unless the hook has changed its PATH.
func Command(name string, arg ...string) *Cmd {
	c := &Cmd{Path: name, Args: append([]string{name}, arg...)}
	if !strings.Contains(name, "/") && os.Getenv("PATH") != firstPath {
		found, err := LookPath(name)
		c.Path, c.Err = cmp.Or(found, name), err
	}
	return c
}

// LookPath asks a shell, since the programs see other files than the hook does.
func LookPath(file string) (string, error) {
	found, err := Command("/bin/sh", "-c", `IFS=:; case $0 in */*) set -- "$0";; *) set -f; for dir in $PATH; do set -- "$@" "${dir:-.}/$0"; done;; esac
for file; do if [ -f "$file" ] && [ -x "$file" ]; then printf %s "$file"; break; fi; done`, file).Output()
	if err == nil && len(found) == 0 {
		err = ErrNotFound
	}
	if err != nil {
		return "", &Error{file, err}
	}
	if !strings.Contains(file, "/") && !filepath.IsAbs(string(found)) {
		return string(found), &Error{file, ErrDot}
	}
	return string(found), nil
}

func (c *Cmd) Start() error {
	return errors.New("exec: a hook cannot go on while a program runs; use Run, Output or CombinedOutput")
}

func (c *Cmd) Run() (err error) {
	switch {
	case c.Err != nil:
		return c.Err
	case c.ProcessState != nil:
		return errors.New("exec: already started")
	case syscall.Heatshield.Run == nil:
		return syscall.HeatshieldTooEarly
	}
	command := syscall.HeatshieldCommand{Argv: append([]string{c.Path}, c.argv()[1:]...), Env: c.Env}
	if c.Env == nil {
		command.Env = slices.DeleteFunc(os.Environ(), func(one string) bool { return slices.Contains(firstEnvironment, one) })
	}
	if command.Dir, err = filepath.Abs(c.Dir); err != nil {
		return err
	}
	if c.Stdin != nil && c.Stdin != io.Reader(os.Stdin) {
		if command.Stdin, err = io.ReadAll(c.Stdin); err != nil {
			return err
		}
	}
	if c.ctx != nil {
		if err := c.ctx.Err(); err != nil {
			return err
		}
		if deadline, isSet := c.ctx.Deadline(); isSet {
			command.Timeout = int64(max(time.Until(deadline), time.Millisecond))
		}
	}
	// What is meant for the hook's own streams shows in the log while the program runs.
	command.Capture = c.Stdout != io.Writer(os.Stdout) || c.Stderr != io.Writer(os.Stderr)

	code, stdout, stderr, err := syscall.Heatshield.Run(command)
	switch {
	case err == syscall.ENOENT:
		return &Error{c.Path, ErrNotFound}
	case err == syscall.ETIMEDOUT && c.ctx != nil:
		<-c.ctx.Done()
		return context.DeadlineExceeded
	case err != nil:
		return &Error{c.Path, err}
	}
	c.ProcessState = os.HeatshieldExited(code)
	err = errors.Join(deliver(c.Stdout, stdout), deliver(c.Stderr, stderr))
	if code != 0 {
		return &ExitError{ProcessState: c.ProcessState}
	}
	return err
}

func deliver(to io.Writer, output []byte) (err error) {
	if to != nil && len(output) > 0 {
		_, err = to.Write(output)
	}
	return err
}

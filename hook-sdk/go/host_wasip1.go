package hook

// What the world `hook` imports.

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"structs"
)

// verdict is result<_, string>.
type verdict struct {
	_       structs.HostLayout
	failed  bool
	message span
}

// runResult is result<finished, run-error>. In an error, the low byte of code is the case and
// stdout is its message.
type runResult struct {
	_              structs.HostLayout
	failed         bool
	code           int32
	stdout, stderr span
}

//go:wasmimport heatshield:hook/host@1.0.0 document
func importDocument(result uint32)

//go:wasmimport heatshield:hook/files@1.0.0 set-mode
func importSetMode(path, pathLength, mode, result uint32)

//go:wasmimport heatshield:hook/files@1.0.0 create
func importCreate(path, pathLength, mode, result uint32)

//go:wasmimport heatshield:hook/process@1.0.0 run
func importRun(program, programLength, args, argsLength, env, envLength uint32,
	hasDir bool, dir, dirLength, stdin, stdinLength uint32,
	capture, hasTimeout bool, timeout uint64, result uint32)

//go:wasmimport heatshield:hook/process@1.0.0 tee
func importTee(program, programLength, args, argsLength, env, envLength uint32,
	hasDir bool, dir, dirLength, stdin, stdinLength uint32,
	capture, hasTimeout bool, timeout uint64, result uint32)

// calling is held for the length of a loan, since any goroutine's reclaim ends them all.
var calling = make(chan struct{}, 1)

func begin() { calling <- struct{}{} }

func end() {
	reclaim()
	<-calling
}

func hostDocument(*Deployment) map[string]any {
	begin()
	defer end()
	var result span
	importDocument(lend(&result))
	var document map[string]any
	_ = unmarshal(result.text(), &document)
	return document
}

func hostSetMode(path string, mode fs.FileMode) error { return callFiles(importSetMode, path, mode) }
func hostCreate(path string, mode fs.FileMode) error  { return callFiles(importCreate, path, mode) }

func callFiles(call func(_, _, _, _ uint32), path string, mode fs.FileMode) error {
	begin()
	defer end()
	var result verdict
	name := lendText(path)
	call(name.address, name.length, uint32(mode), lend(&result))
	if result.failed {
		return errors.New(result.message.text())
	}
	return nil
}

func hostRun(c *Cmd, to output) (Finished, error) {
	begin()
	defer end()
	var words []span
	for _, arg := range c.Args {
		words = append(words, lendText(arg))
	}
	var pairs [][2]span
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		pairs = append(pairs, [2]span{lendText(name), lendText(c.Env[name])})
	}
	program, args, env := lendText(c.Program), lendList(words), lendList(pairs)
	dir, stdin := lendText(c.Dir), lendList(c.Stdin)

	call := importRun
	if to == tee {
		call = importTee
	}
	var result runResult
	call(program.address, program.length, args.address, args.length, env.address, env.length,
		c.Dir != "", dir.address, dir.length, stdin.address, stdin.length,
		to == capture, c.Timeout > 0, uint64(c.Timeout.Milliseconds()), lend(&result))
	if !result.failed {
		stdout, stderr := view[byte](result.stdout), view[byte](result.stderr)
		return Finished{int(result.code), bytes.Clone(stdout), bytes.Clone(stderr)}, nil
	}
	kind := [...]error{ErrDenied, ErrNotFound, ErrTimedOut, nil}[uint8(result.code)]
	if kind == ErrTimedOut {
		return Finished{}, kind
	}
	return Finished{}, runError{kind, result.stdout.text()}
}

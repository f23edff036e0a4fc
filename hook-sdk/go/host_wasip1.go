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

//go:wasmimport heatshield:hook/host@1.1.0 document
func importDocument(result uint32)

//go:wasmimport heatshield:hook/host@1.1.0 key-of
func importKeyOf(id, idLength, result uint32)

//go:wasmimport heatshield:hook/host@1.1.0 host-name
func importHostName(result uint32)

//go:wasmimport heatshield:hook/files@1.1.0 set-mode
func importSetMode(path, pathLength, mode, result uint32)

//go:wasmimport heatshield:hook/files@1.1.0 write
func importWrite(path, pathLength, content, contentLength, mode uint32,
	hasUser bool, user, userLength uint32, hasGroup bool, group, groupLength, result uint32)

//go:wasmimport heatshield:hook/files@1.1.0 set-owner
func importSetOwner(path, pathLength uint32,
	hasUser bool, user, userLength uint32, hasGroup bool, group, groupLength, result uint32)

//go:wasmimport heatshield:hook/files@1.1.0 symlink
func importSymlink(target, targetLength, path, pathLength, result uint32)

//go:wasmimport heatshield:hook/process@1.1.0 run
func importRun(program, programLength, args, argsLength, env, envLength uint32,
	hasDir bool, dir, dirLength, stdin, stdinLength uint32,
	capture, hasTimeout bool, timeout uint64, result uint32)

//go:wasmimport heatshield:hook/process@1.1.0 tee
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

// hostKey reads an option<string>, which is laid out as a verdict is. The text of none is empty.
func hostKey(id string) string {
	begin()
	defer end()
	var result verdict
	name := lendText(id)
	importKeyOf(name.address, name.length, lend(&result))
	return result.message.text()
}

func hostName() (string, error) {
	begin()
	defer end()
	var result verdict
	importHostName(lend(&result))
	if result.failed {
		return "", errors.New(result.message.text())
	}
	return result.message.text(), nil
}

func hostSetMode(path string, mode fs.FileMode) error {
	return attempt(func(result uint32) {
		name := lendText(path)
		importSetMode(name.address, name.length, uint32(mode), result)
	})
}

func hostSetOwner(path string, owner Owner) error {
	return attempt(func(result uint32) {
		name, user, group := lendText(path), lendText(owner.User), lendText(owner.Group)
		importSetOwner(name.address, name.length,
			owner.User != "", user.address, user.length, owner.Group != "", group.address, group.length, result)
	})
}

func hostWrite(path string, content []byte, mode fs.FileMode, owner Owner) error {
	return attempt(func(result uint32) {
		name, data, user, group := lendText(path), lendList(content), lendText(owner.User), lendText(owner.Group)
		importWrite(name.address, name.length, data.address, data.length, uint32(mode),
			owner.User != "", user.address, user.length, owner.Group != "", group.address, group.length, result)
	})
}

func hostSymlink(target, path string) error {
	return attempt(func(result uint32) {
		to, name := lendText(target), lendText(path)
		importSymlink(to.address, to.length, name.address, name.length, result)
	})
}

// attempt makes a call that returns a result<_, string>. What call lends lasts until it returns.
func attempt(call func(result uint32)) error {
	begin()
	defer end()
	var result verdict
	call(lend(&result))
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

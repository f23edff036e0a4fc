//go:build heatshield_overlay

package hook

// What Go's own library calls, in a build that has the files of _overlay.

import (
	"errors"
	"io/fs"
	"strconv"
	"strings"
	"structs"
	"syscall"
	"time"
)

// This file's name sorts after that of the allocator, whose init must have run.
func init() {
	host := &syscall.Heatshield
	host.Hostname, host.Permissions, host.Send, host.Run = hostName, permissions, send, runProgram
	host.Create = func(path string, mode uint32) error {
		return asErrno(attempt(func(result uint32) {
			name := lendText(path)
			importCreate(name.address, name.length, mode, result)
		}))
	}
	host.SetMode = func(path string, mode uint32) error { return asErrno(hostSetMode(path, fs.FileMode(mode))) }
	host.SetOwner = func(path string, uid, gid int) error {
		return asErrno(hostSetOwner(path, Owner{spelt(uid), spelt(gid)}))
	}
}

//go:wasmimport heatshield:hook/files@1.1.0 create
func importCreate(path, pathLength, mode, result uint32)

//go:wasmimport heatshield:hook/permissions@1.1.0 look-up
func importLookUp(path, pathLength uint32, followLink bool, result uint32)

//go:wasmimport heatshield:hook/http@1.1.0 send
func importSend(method, methodLength, url, urlLength, headers, headersLength, body, bodyLength uint32,
	hasTimeout bool, timeout uint64, result uint32)

// statResult is option<stat>.
type statResult struct {
	_              structs.HostLayout
	found          bool
	mode, uid, gid uint32
}

// sendResult is result<response, send-error>. In an error, the low byte of status is the cause and
// headers is the message.
type sendResult struct {
	_             structs.HostLayout
	failed        bool
	status        uint32
	headers, body span
}

// spelt is empty for -1, which leaves an id as it is.
func spelt(id int) string {
	if id == -1 {
		return ""
	}
	return strconv.Itoa(id)
}

// asErrno finds the errors that programs test for in the host's words, which end in Linux's number.
func asErrno(err error) error {
	if err == nil {
		return nil
	}
	for ending, errno := range map[string]syscall.Errno{
		"not granted": syscall.EPERM, "(os error 1)": syscall.EPERM, "(os error 2)": syscall.ENOENT,
		"(os error 13)": syscall.EACCES, "(os error 17)": syscall.EEXIST,
	} {
		if strings.HasSuffix(err.Error(), ending) {
			return errno
		}
	}
	return err
}

func permissions(path string, followLink bool) (mode, uid, gid uint32, found bool) {
	begin()
	defer end()
	var result statResult
	name := lendText(path)
	importLookUp(name.address, name.length, followLink, lend(&result))
	return result.mode, result.uid, result.gid, result.found
}

func send(request syscall.HeatshieldRequest) (response syscall.HeatshieldResponse, err error) {
	begin()
	defer end()
	var pairs [][2]span
	for _, header := range request.Headers {
		pairs = append(pairs, [2]span{lendText(header[0]), lendList([]byte(header[1]))})
	}
	method, url, headers, body := lendText(request.Method), lendText(request.URL), lendList(pairs), lendList(request.Body)
	// Rounded up, so that a deadline has passed when the host gives up.
	timeout := time.Duration(request.Timeout).Milliseconds() + 1
	var result sendResult
	importSend(method.address, method.length, url.address, url.length, headers.address, headers.length,
		body.address, body.length, request.Timeout > 0, uint64(timeout), lend(&result))
	if result.failed {
		kinds := [...]error{syscall.EACCES, nil, syscall.ECONNREFUSED, nil, syscall.ETIMEDOUT, nil}
		return response, sendError{runError{kinds[uint8(result.status)], result.headers.text()}}
	}
	response.Status, response.Body = int(uint16(result.status)), append([]byte{}, view[byte](result.body)...)
	for _, pair := range view[[2]span](result.headers) {
		response.Headers = append(response.Headers, [2]string{pair[0].text(), pair[1].text()})
	}
	return response, nil
}

// sendError answers what url.Error and os.IsTimeout ask.
type sendError struct{ runError }

func (e sendError) Timeout() bool { return e.kind == syscall.ETIMEDOUT }

func runProgram(command syscall.HeatshieldCommand) (code int, stdout, stderr []byte, err error) {
	c := Command(command.Argv[0], command.Argv[1:]...)
	c.Env, c.Dir, c.Stdin, c.Timeout = map[string]string{}, command.Dir, command.Stdin, time.Duration(command.Timeout)
	for _, variable := range command.Env {
		name, value, _ := strings.Cut(variable, "=")
		c.Env[name] = value
	}
	to := stream
	if command.Capture {
		to = capture
	}
	finished, err := hostRun(c, to)
	switch {
	case errors.Is(err, ErrNotFound):
		err = syscall.ENOENT
	case errors.Is(err, ErrTimedOut):
		err = syscall.ETIMEDOUT
	}
	return finished.Code, finished.Stdout, finished.Stderr, err
}

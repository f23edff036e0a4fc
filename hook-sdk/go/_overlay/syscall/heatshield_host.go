package syscall

// `heatshield hook build` adds the files of _overlay to Go's own packages, and renames each function
// that they define anew: Go's Chmod becomes portChmod. Go's tools pass over this directory.

// Heatshield is how Go's library reaches the host. The SDK fills it in as it is initialised, so
// the functions are nil while the packages before it are. Paths are absolute.
var Heatshield struct {
	Hostname    func() (string, error)
	Create      func(path string, mode uint32) error
	SetMode     func(path string, mode uint32) error
	SetOwner    func(path string, uid, gid int) error
	Permissions func(path string, followLink bool) (mode, uid, gid uint32, found bool)
	Send        func(HeatshieldRequest) (HeatshieldResponse, error)
	Run         func(HeatshieldCommand) (code int, stdout, stderr []byte, err error)
}

// HeatshieldRequest is an HTTP request. A Timeout of zero leaves it to the host.
type HeatshieldRequest struct {
	Method, URL string
	Headers     [][2]string
	Body        []byte
	Timeout     int64
}

// HeatshieldResponse is an HTTP response.
type HeatshieldResponse struct {
	Status  int
	Headers [][2]string
	Body    []byte
}

// HeatshieldCommand is a program to run. It fails with ENOENT or ETIMEDOUT where those apply.
type HeatshieldCommand struct {
	Argv, Env []string
	Dir       string
	Stdin     []byte
	Timeout   int64
	Capture   bool
}

// HeatshieldError is a failure that no errno explains.
type HeatshieldError string

func (e HeatshieldError) Error() string { return string(e) }

// HeatshieldTooEarly is for a call that comes before the SDK is initialised.
const HeatshieldTooEarly = HeatshieldError("the host cannot be reached while packages are initialised; do this in the hook's handler")

func Sysctl(key string) (string, error) {
	switch {
	case key != "kern.hostname":
		return portSysctl(key)
	case Heatshield.Hostname == nil:
		return "", HeatshieldTooEarly
	}
	return Heatshield.Hostname()
}

func Getuid() int  { return int(ownFile().Uid) }
func Geteuid() int { return Getuid() }
func Getgid() int  { return int(ownFile().Gid) }
func Getegid() int { return Getgid() }

// ownFile is the run's temporary directory, which belongs to the hook's user.
func ownFile() (st Stat_t) {
	st.Uid, st.Gid = uint32(portGetuid()), uint32(portGetgid())
	dir, _ := Getenv("TMPDIR")
	addPermissions(dir, true, &st)
	return st
}

// A WaitStatus holds the status as the host gives it, which is negative for a signal.

func (w WaitStatus) Exited() bool   { return int32(w) >= 0 }
func (w WaitStatus) Signaled() bool { return int32(w) < 0 }

func (w WaitStatus) ExitStatus() int { return int(max(int32(w), -1)) }

func (w WaitStatus) Signal() Signal { return Signal(max(-int32(w), 0)) }

package syscall

// Modes and owners, which WASI lacks.

import "internal/stringslite"

// hostUmask is what the host takes from the mode of every new file.
const hostUmask = 0o022

var (
	umask uint32 = hostUmask
	// opened has the path of each descriptor, since the host changes files only by their paths.
	opened = map[int]string{}
)

func Umask(mask int) int {
	old := umask
	umask = uint32(mask) & 0o777
	return int(old)
}

func isAtOrBelow(path, dir string) bool {
	if len(path) < len(dir) || path[:len(dir)] != dir {
		return false
	}
	return len(path) == len(dir) || dir == "/" || path[len(dir)] == '/'
}

func absolute(path string) string {
	if isAbs(path) {
		return joinPath("/", path)
	}
	return joinPath(cwd, path)
}

func Open(path string, flags int, mode uint32) (int, error) {
	if path == "" {
		return -1, EINVAL
	}
	if path == "/dev/null" {
		return openUnnamed()
	}
	return openWithMode(absolute(path), flags, mode, func(flags int) (int, error) {
		return portOpen(path, flags, mode)
	})
}

// openUnnamed opens an empty temporary file that nothing else can reach.
func openUnnamed() (int, error) {
	dir, _ := Getenv("TMPDIR")
	path := joinPath(dir, ".heatshield-null")
	defer Unlink(path)
	return portOpen(path, O_RDWR|O_CREATE|O_TRUNC, 0o600)
}

func Openat(dir int, path string, flags int, mode uint32) (int, error) {
	full, err := HeatshieldPath(dir, path)
	if err != nil && flags&O_CREATE != 0 {
		return -1, err
	}
	return openWithMode(full, flags, mode, func(flags int) (int, error) {
		return portOpenat(dir, path, flags, mode)
	})
}

// openWithMode has the host create the file, so that it is never open to more users than mode says.
func openWithMode(path string, flags int, mode uint32, open func(flags int) (int, error)) (int, error) {
	mode &= 0o777 &^ umask
	isNew := false
	if flags&O_CREATE != 0 && mode != 0o666&^hostUmask {
		if Heatshield.Create == nil {
			return -1, HeatshieldTooEarly
		}
		// Its owner must be able to open it below.
		err := Heatshield.Create(path, mode|0o600)
		if isNew = err == nil; !isNew && (err != EEXIST || flags&O_EXCL != 0) {
			return -1, err
		}
		flags &^= O_CREATE | O_EXCL
	}
	fd, err := open(flags)
	if err != nil {
		return -1, err
	}
	if isNew && mode != (mode|0o600)&^hostUmask {
		if err := Heatshield.SetMode(path, mode); err != nil {
			portClose(fd)
			return -1, err
		}
	}
	opened[fd] = path
	return fd, nil
}

func Close(fd int) error {
	delete(opened, fd)
	return portClose(fd)
}

// HeatshieldPath is the path of name in the open directory fd, or with "" that of fd itself.
func HeatshieldPath(fd int, name string) (string, error) {
	var held, named Stat_t
	if err := portFstat(fd, &held); err != nil {
		return "", err
	}
	path := opened[fd]
	if portStat(path, &named) != nil || named.Ino != held.Ino {
		return "", HeatshieldError("the file has moved since it was opened; change it by its new path")
	}
	return joinPath(path, name), nil
}

func Mkdir(path string, mode uint32) error {
	if err := portMkdir(path, mode); err != nil {
		return err
	}
	return HeatshieldMadeDir(path, mode)
}

// HeatshieldMadeDir gives a new directory the mode that it was to be made with.
func HeatshieldMadeDir(path string, mode uint32) error {
	if mode &^= umask; mode == 0o777&^hostUmask {
		return nil
	}
	err := Chmod(path, mode)
	if err != nil {
		Rmdir(path)
	}
	return err
}

func Stat(path string, st *Stat_t) error {
	err := portStat(path, st)
	if err == nil {
		addPermissions(path, true, st)
	}
	return err
}

func Lstat(path string, st *Stat_t) error {
	err := portLstat(path, st)
	if err == nil {
		addPermissions(path, false, st)
	}
	return err
}

func Fstat(fd int, st *Stat_t) error {
	err := portFstat(fd, st)
	if path, unknown := HeatshieldPath(fd, ""); err == nil && unknown == nil {
		addPermissions(path, true, st)
	}
	return err
}

func addPermissions(path string, followLink bool, st *Stat_t) {
	if Heatshield.Permissions == nil {
		return
	}
	if mode, uid, gid, found := Heatshield.Permissions(absolute(path), followLink); found {
		st.Mode, st.Uid, st.Gid = int(mode), uid, gid
	}
}

// followed is the file that path leads to, since the host changes nothing through a link. It goes
// name by name, since where a link's `..` leads depends on the links before it.
func followed(path string) string {
	reached, rest := "/", absolute(path)
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = stringslite.Cut(rest, "/")
		next := joinPath(reached, name)
		target, isLink := linkTarget(next)
		if !isLink || links == 40 {
			reached = next
			continue
		}
		if isAbs(target) {
			reached = "/"
		}
		links, rest = links+1, target+"/"+rest
	}
	return reached
}

// linkTarget asks nothing outside the grants, which would advise a grant that is not the one needed.
func linkTarget(path string) (target string, isLink bool) {
	if Heatshield.Permissions == nil {
		return "", false
	}
	if _, _, _, found := Heatshield.Permissions(path, false); !found {
		return "", false
	}
	buffer := make([]byte, 4096)
	length, err := Readlink(path, buffer)
	if err != nil {
		return "", false
	}
	return string(buffer[:length]), true
}

func Chmod(path string, mode uint32) error {
	switch {
	case Heatshield.SetMode == nil:
		return HeatshieldTooEarly
	case path == "":
		return ENOENT
	case mode&0o7000 != 0:
		return HeatshieldError("a hook cannot set the setuid, setgid or sticky bit; with `exec`, run chmod")
	}
	return Heatshield.SetMode(followed(path), mode)
}

func Fchmod(fd int, mode uint32) error {
	path, err := HeatshieldPath(fd, "")
	if err != nil {
		return err
	}
	return Chmod(path, mode)
}

func Chown(path string, uid, gid int) error {
	if path == "" {
		return ENOENT
	}
	return Lchown(followed(path), uid, gid)
}

func Fchown(fd int, uid, gid int) error {
	path, err := HeatshieldPath(fd, "")
	if err != nil {
		return err
	}
	return Chown(path, uid, gid)
}

func Lchown(path string, uid, gid int) error {
	switch {
	case Heatshield.SetOwner == nil:
		return HeatshieldTooEarly
	case path == "":
		return ENOENT
	}
	if _, isLink := linkTarget(absolute(path)); isLink {
		return HeatshieldError("a hook cannot change the owner of a symbolic link; with `exec`, run chown -h")
	}
	return Heatshield.SetOwner(absolute(path), uid, gid)
}

package unix

// What os.Root calls. It has followed the links in path already.

import "syscall"

func Fstatat(dir int, path string, st *syscall.Stat_t, flags int) error {
	if err := portFstatat(dir, path, st, flags); err != nil {
		return err
	}
	full, err := syscall.HeatshieldPath(dir, path)
	switch {
	case err != nil:
		// The directory has moved, so the mode is unknown. This is the one that Go makes up.
		st.Mode = 0o600
		return nil
	case flags&AT_SYMLINK_NOFOLLOW != 0:
		return syscall.Lstat(full, st)
	}
	return syscall.Stat(full, st)
}

func Mkdirat(dir int, path string, mode uint32) error {
	full, err := syscall.HeatshieldPath(dir, path)
	if err == nil {
		err = portMkdirat(dir, path, mode)
	}
	if err != nil {
		return err
	}
	return syscall.HeatshieldMadeDir(full, mode)
}

func Fchmodat(dir int, path string, mode uint32, _ int) error {
	full, err := syscall.HeatshieldPath(dir, path)
	if err != nil {
		return err
	}
	return syscall.Chmod(full, mode)
}

func Fchownat(dir int, path string, uid, gid int, _ int) error {
	full, err := syscall.HeatshieldPath(dir, path)
	if err != nil {
		return err
	}
	return syscall.Lchown(full, uid, gid)
}

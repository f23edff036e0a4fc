package hook

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Owner is a user and a group, each a name or a number. One that is empty stays as it is. A native
// test leaves owners alone, so it needs no root.
type Owner struct{ User, Group string }

// SetMode changes the mode of a file or directory inside a writable grant.
func SetMode(path string, mode fs.FileMode) error {
	return change("set the mode of", path, func(path string) error { return hostSetMode(path, mode.Perm()) })
}

// SetOwner changes the owner of one of the hook's own files or directories.
func SetOwner(path string, owner Owner) error {
	return change("set the owner of", path, func(path string) error { return hostSetOwner(path, owner) })
}

// WriteFile replaces a file in one step, so that no reader sees half of it or a wider mode. It
// keeps its owner and group.
func WriteFile(path string, content []byte, mode fs.FileMode) error {
	return WriteFileOwned(path, content, mode, Owner{})
}

// WriteFileOwned is like [WriteFile], but the file has this owner from its first moment.
func WriteFileOwned(path string, content []byte, mode fs.FileMode, owner Owner) error {
	return change("write", path, func(path string) error { return hostWrite(path, content, mode.Perm(), owner) })
}

// Symlink makes path a symbolic link to target. Unlike os.Symlink, it replaces a link that is
// there, in one step. Both must lie inside write in policy.
func Symlink(target, path string) error {
	return change("make the link", path, func(path string) error { return hostSymlink(target, path) })
}

// CreateDir makes a directory with mode, and its ancestors with 0755. One that exists stays as it is.
func CreateDir(path string, mode fs.FileMode) error {
	if found, err := os.Stat(path); err == nil && found.IsDir() {
		return nil
	}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	return SetMode(path, mode)
}

// change calls the host with the absolute path, and says what failed.
func change(what, path string, call func(absolute string) error) error {
	absolute, err := filepath.Abs(path)
	if err == nil {
		err = call(absolute)
	}
	if err != nil {
		return fmt.Errorf("failed to %s %q: %w", what, path, err)
	}
	return nil
}

package hook

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// SetMode changes the mode of a file or directory inside a writable grant. In the sandbox,
// os.Chmod does nothing, and package os ignores the modes that it is given.
func SetMode(path string, mode fs.FileMode) error {
	absolute, err := filepath.Abs(path)
	if err == nil {
		err = hostSetMode(absolute, mode.Perm())
	}
	if err != nil {
		return fmt.Errorf("failed to set the mode of %q: %w", path, err)
	}
	return nil
}

// WriteFile replaces a file in one step, so that no reader sees half of it or a wider mode.
func WriteFile(path string, content []byte, mode fs.FileMode) error {
	absolute, err := filepath.Abs(path)
	if err == nil {
		err = replace(absolute, content, mode.Perm())
	}
	if err != nil {
		return fmt.Errorf("failed to write %q: %w", path, err)
	}
	return nil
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

func replace(path string, content []byte, mode fs.FileMode) error {
	draft := filepath.Join(filepath.Dir(path), ".heatshield-draft")
	// An interrupted run may have left one. If it stays, creating fails.
	_ = os.Remove(draft)
	createdWith := mode&0o755 | 0o200
	if err := hostCreate(draft, createdWith); err != nil {
		return err
	}
	if err := os.WriteFile(draft, content, createdWith); err != nil {
		return err
	}
	if mode != createdWith {
		if err := hostSetMode(draft, mode); err != nil {
			return err
		}
	}
	return os.Rename(draft, path)
}

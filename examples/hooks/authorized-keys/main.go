// Keeps a user's SSH keys in a file named after the user. In sshd_config, name the directory for
// only those users whom templates may log in as:
//
//	Match User deploy
//		AuthorizedKeysFile /etc/ssh/heat-keys/%u
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"heatshield/hook"
)

func init() {
	hook.Handle(apply)
	hook.HandlePrune(prune)
}

func main() {}

// header marks the files that are this hook's to remove.
const header = "# Kept by Heat. Changes here are lost.\n"

var (
	userName = regexp.MustCompile(`^[a-z_][a-z0-9_-]{0,31}$`)
	// A bare key on one line: options in front of it could make sshd run a command.
	publicKey = regexp.MustCompile(`^(ssh|ecdsa|sk)-[\w@.-]+ [A-Za-z0-9+/]+=*( [^\x00-\x1f]*)?$`)
)

type inputs struct {
	User string   `json:"user"`
	Keys []string `json:"keys"`
}

func keysDir() string { return os.Getenv("HEAT_SSH_KEYS_DIR") }

func apply(d *hook.Deployment) (hook.Outputs, error) {
	in, err := hook.Inputs[inputs](d)
	if err != nil {
		return nil, err
	}
	if !userName.MatchString(in.User) {
		return nil, errors.New("the input `user` is not a user's name")
	}
	if d.Action == "DELETE" {
		in.Keys = nil
	}
	content := header
	for index, key := range in.Keys {
		if key = strings.TrimSpace(key); !publicKey.MatchString(key) {
			return nil, fmt.Errorf("item %d of the input `keys` is not one public key", index+1)
		}
		content += key + "\n"
	}
	// sshd reads the file as the user, and a hook cannot change owners.
	err = hook.WriteFile(filepath.Join(keysDir(), in.User), []byte(content), 0o644)
	return hook.Outputs{"count": len(in.Keys)}, err
}

// prune revokes the keys of every user whose deployment is gone.
func prune(_ string, current []*hook.Deployment) error {
	listed := map[string]bool{}
	for _, d := range current {
		if user, err := hook.Input[string](d, "user"); err == nil {
			listed[user] = true
		}
	}
	entries, err := os.ReadDir(keysDir())
	for _, entry := range entries {
		file := filepath.Join(keysDir(), entry.Name())
		if content, _ := os.ReadFile(file); !listed[entry.Name()] && strings.HasPrefix(string(content), header) {
			err = errors.Join(err, os.Remove(file))
		}
	}
	return err
}

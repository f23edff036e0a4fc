package main

import (
	"os"
	"testing"

	"heatshield/hook"
)

const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 deploy@example.org"

func deployment(user string, keys ...string) *hook.Deployment {
	return &hook.Deployment{Inputs: map[string]any{"user": user, "keys": keys}}
}

func TestKeysStayWhileTheirDeploymentIsListed(t *testing.T) {
	t.Setenv("HEAT_SSH_KEYS_DIR", t.TempDir())
	t.Chdir(keysDir())
	if err := os.WriteFile("by-hand", []byte(key), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, user := range []string{"kept", "gone"} {
		if _, err := apply(deployment(user, key)); err != nil {
			t.Fatal(err)
		}
	}
	if err := prune("", []*hook.Deployment{deployment("kept", key)}); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{"kept": header + key + "\n", "gone": "", "by-hand": key} {
		if got, _ := os.ReadFile(file); string(got) != want {
			t.Errorf("%s holds %q", file, got)
		}
	}
}

func TestOnlyBareKeysAndPlainNamesAreTaken(t *testing.T) {
	t.Setenv("HEAT_SSH_KEYS_DIR", t.TempDir())
	for _, d := range []*hook.Deployment{
		deployment("../deploy", key),
		deployment("deploy", `command="id" `+key),
		deployment("deploy", key+"\n"+key),
	} {
		if _, err := apply(d); err == nil {
			t.Errorf("took %v", d.Inputs)
		}
	}
}

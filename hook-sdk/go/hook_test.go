package hook

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestInputsConvertToTheFieldsOfAStruct(t *testing.T) {
	type inputs struct {
		Port    uint16
		Debug   bool           `json:"is_debug"`
		Ports   []int          `json:"ports"`
		Limits  map[string]int `json:"limits"`
		Address netip.Addr     `json:"address"`
		Text    string         `json:"text"`
		Unset   *int           `json:"unset"`
		Absent  int            `json:"absent,omitempty"`
	}
	got, err := Inputs[inputs](&Deployment{Inputs: map[string]any{
		"port": "8080", "is_debug": "True", "ports": "80, 443", "limits": `{"a": "1"}`,
		"address": "192.0.2.1", "text": map[string]any{"a,é": []any{1, nil}}, "unset": "",
	}})
	want := inputs{
		Port: 8080, Debug: true, Ports: []int{80, 443}, Limits: map[string]int{"a": 1},
		Address: netip.MustParseAddr("192.0.2.1"), Text: `{"a,\u00e9": [1, null]}`,
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestErrorsNameTheInputAndKeepItsValueSecret(t *testing.T) {
	for _, value := range []any{"hunter2", 70000, 2.5, nil, "80 443"} {
		_, err := Input[uint16](&Deployment{Inputs: map[string]any{"port": value}}, "port")
		if err == nil || err.Error() != "bad input: `port` must be uint16" {
			t.Errorf("%v: got %v", value, err)
		}
	}
	if _, err := Input[string](&Deployment{}, "name"); err == nil || err.Error() != "bad input: `name` is missing" {
		t.Errorf("got %v", err)
	}
}

func TestWriteFileReplacesContentAndMode(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a/b/secret")
	err := errors.Join(CreateDir(filepath.Dir(path), 0o700), WriteFile(path, []byte("old"), 0o644), WriteFile(path, []byte("new"), 0o400))
	content, _ := os.ReadFile(path)
	found, _ := os.Stat(path)
	if err != nil || string(content) != "new" || found.Mode() != 0o400 {
		t.Fatalf("got %q, %v, %v", content, found, err)
	}
}

func TestALinkIsReplacedAndUnitsAreLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "current")
	err := errors.Join(Symlink("one", path), Symlink("two", path))
	if target, _ := os.Readlink(path); err != nil || target != "two" {
		t.Errorf("got %q, %v", target, err)
	}
	if err := ControlUnit(Stop, "no-such-unit"); err == nil || !strings.Contains(err.Error(), "only under heatshield") {
		t.Errorf("got %v", err)
	}
}

func TestProgramsRunNatively(t *testing.T) {
	command := Command("sh", "-c", `cat; echo "$WORD" >&2; kill $$`)
	command.Stdin, command.Env = []byte("in"), map[string]string{"WORD": "err"}
	got, err := command.Capture()
	if err != nil || !reflect.DeepEqual(got, Finished{-15, []byte("in"), []byte("err\n")}) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := Command("no-such-program").Run(); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
	if _, err := (&Cmd{Program: "sleep", Args: []string{"600"}, Timeout: time.Millisecond}).Run(); !errors.Is(err, ErrTimedOut) {
		t.Errorf("got %v", err)
	}
}

// The conformance hook in Go. ../suite.rs says what each case must do.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"heatshield/hook"
)

func init() {
	hook.Handle(apply)
	hook.HandlePrune(prune)
}

func main() {}

type typed struct {
	Text     string  `json:"text"`
	Whole    int64   `json:"whole"`
	Fraction float64 `json:"fraction"`
	Flag     bool    `json:"flag"`
	Ports    []int64 `json:"ports"`
	Anything any     `json:"anything"`
	Optional *int64  `json:"optional"`
}

type request struct {
	Text    string   `json:"text,omitempty"`
	Path    string   `json:"path,omitempty"`
	User    string   `json:"user,omitempty"`
	Group   string   `json:"group,omitempty"`
	How     string   `json:"how,omitempty"`
	Argv    []string `json:"argv,omitempty"`
	Timeout int      `json:"timeout,omitempty"`
}

func apply(d *hook.Deployment) (hook.Outputs, error) {
	result, err := perform(d)
	if err != nil {
		return nil, err
	}
	return hook.Outputs{"result": result}, nil
}

func perform(d *hook.Deployment) (any, error) {
	name, badOption := hook.Option[string](d, "case")
	in, badInput := hook.Inputs[request](d)
	if err := errors.Join(badOption, badInput); err != nil {
		return nil, err
	}
	switch name {
	case "types":
		return hook.Inputs[typed](d)
	case "describe":
		outputs := [][]any{}
		for _, output := range d.Outputs {
			outputs = append(outputs, []any{output.Name, output.ErrorOutput})
		}
		config, err := hook.Config[any](d)
		return map[string]any{
			"identity": []string{d.ID, d.Name, d.Group, d.Action}, "config": config, "outputs": outputs,
			"config_dir": d.ConfigDir, "created": d.Document()["creation_time"],
			"variable": os.Getenv("HEAT_CONFORMANCE"),
		}, err
	case "print":
		fmt.Fprintln(os.Stderr, in.Text)
		fmt.Print(in.Text)
		return nil, nil
	case "fail":
		return nil, &hook.Failure{Message: in.Text, Status: 7, Outputs: hook.Outputs{"result": "partial"}}
	case "panic":
		panic("as asked")
	case "write":
		return nil, hook.WriteFile(in.Path, []byte(in.Text), 0o600)
	case "read":
		content, err := os.ReadFile(in.Path)
		return string(content), err
	case "tree":
		err := errors.Join(hook.CreateDir("a/b", 0o750), hook.WriteFile("a/b/tool", nil, 0o600), hook.SetMode("a/b/tool", 0o755))
		entries, unlisted := os.ReadDir("a/b")
		var names []string
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return names, errors.Join(err, unlisted)
	case "identify":
		host, err := hook.Hostname()
		return []string{d.Key, host}, err
	case "own":
		owner, given := hook.Owner{User: in.User, Group: in.Group}, in.Path+"/given"
		return nil, errors.Join(
			hook.WriteFileOwned(in.Path+"/written", nil, 0o640, owner),
			hook.WriteFileOwned(in.Path+"/kept", nil, 0o640, owner),
			hook.CreateDir(given, 0o750),
			hook.SetOwner(given, hook.Owner{Group: in.Group}),
			hook.SetOwner(given, hook.Owner{User: in.User}),
		)
	case "link":
		return nil, hook.Symlink(in.Text, in.Path)
	case "temporary":
		file, err := os.CreateTemp("", "")
		if err != nil {
			return nil, err
		}
		return file.Name(), file.Close()
	case "zone":
		zone, err := time.LoadLocation("Europe/Warsaw")
		if err != nil {
			return nil, err
		}
		return time.Date(2026, 7, 1, 12, 0, 0, 0, time.UTC).In(zone), nil
	case "get-stuck":
		return nil, stuck(in.How)
	case "http":
		url, _ := hook.Input[string](d, "url")
		return fetch(job{URL: url, Text: in.Text})
	case "library":
		return library(d)
	case "units":
		return units(in.Text)
	case "run":
		return run(in)
	}
	return nil, fmt.Errorf("unknown case %s", name)
}

func stuck(how string) error {
	var kept [][]byte
	for {
		switch how {
		case "crash":
			os.Exit(3)
		case "grow":
			kept = append(kept, make([]byte, 256<<20))
		case "sleep":
			time.Sleep(time.Hour)
		case "run":
			if _, err := hook.Command("sleep", "600").Run(); err != nil {
				return err
			}
		}
	}
}

func units(unit string) (any, error) {
	for _, action := range []hook.UnitAction{
		hook.Start, hook.Stop, hook.Restart, hook.TryRestart, hook.Reload, hook.ReloadOrRestart, hook.Enable, hook.Disable,
	} {
		if err := hook.ControlUnit(action, unit); err != nil {
			return nil, err
		}
	}
	notReloaded := hook.DaemonReload()
	active, notActive := hook.UnitIsActive(unit)
	enabled, notEnabled := hook.UnitIsEnabled(unit)
	return []bool{active, enabled}, errors.Join(notReloaded, notActive, notEnabled)
}

func run(in request) (any, error) {
	command := hook.Command(in.Argv[0], in.Argv[1:]...)
	command.Env, command.Stdin, command.Dir = map[string]string{"WORD": "é"}, []byte("in"), "/"
	command.Timeout = time.Duration(in.Timeout) * time.Millisecond
	fmt.Print("before ")
	start := command.Capture
	switch in.How {
	case "run":
		code, err := command.Run()
		return []int{code}, err
	case "tee":
		start = command.Tee
	}
	done, err := start()
	switch {
	case errors.Is(err, hook.ErrDenied):
		return "denied", nil
	case errors.Is(err, hook.ErrNotFound):
		return "not found", nil
	case errors.Is(err, hook.ErrTimedOut):
		return "timed out", nil
	}
	return []any{done.Code, string(done.Stdout), string(done.Stderr)}, err
}

func prune(configDir string, current []*hook.Deployment) error {
	var kept []byte
	for _, d := range current {
		text, err := hook.Input[string](d, "text")
		if err != nil {
			return err
		}
		kept = append(kept, text...)
	}
	return os.WriteFile(filepath.Join(configDir, "kept"), kept, 0o644)
}

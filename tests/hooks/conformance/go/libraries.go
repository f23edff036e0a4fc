package main

// Ordinary jobs, done with only Go's own library. tests/live/authors/libraries.rs checks them.

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"heatshield/hook"
)

type job struct {
	Job     string `json:"job"`
	Client  string `json:"client,omitempty"`
	URL     string `json:"url,omitempty"`
	Text    string `json:"text,omitempty"`
	Path    string `json:"path,omitempty"`
	Timeout int    `json:"timeout,omitempty"`
}

func library(d *hook.Deployment) (any, error) {
	in, err := hook.Inputs[job](d)
	if err != nil {
		return nil, err
	}
	switch in.Job {
	case "fetch":
		return fetch(in)
	case "own-ca":
		transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: x509.NewCertPool()}}
		return (&http.Client{Transport: transport}).Get(in.URL)
	case "socket":
		return net.Dial("tcp", strings.TrimPrefix(in.URL, "http://"))
	case "dns":
		return net.LookupHost("localhost")
	case "files":
		return changeFiles(in.Path)
	case "write":
		return nil, os.WriteFile(in.Path, nil, 0o644)
	case "chmod":
		return nil, os.Chmod(in.Path, 0o777)
	case "sticky":
		return nil, os.Chmod(in.Path, 0o777|fs.ModeSticky)
	case "temporary":
		file, err := os.CreateTemp("", "")
		if err != nil {
			return nil, err
		}
		return modeOf(file.Name()), os.WriteFile(os.DevNull, []byte("x"), 0o600)
	case "identify":
		name, err := os.Hostname()
		return []any{name, os.Getuid()}, err
	case "account":
		found, err := user.Lookup("daemon")
		if err != nil {
			return nil, err
		}
		group, err := user.LookupGroup("www-data")
		if err != nil {
			return nil, err
		}
		return []string{found.Uid, group.Gid}, nil
	case "tree":
		link := in.Path + "/app/current/c"
		resolved, err := filepath.EvalSymlinks(link)
		return resolved, errors.Join(err, os.MkdirAll(in.Path, 0o755),
			os.Chmod(link, 0o640), os.Chown(link, -1, 4321), os.Mkdir(in.Path+"/app/sub", 0o750))
	case "path":
		os.Setenv("PATH", in.Path+":"+os.Getenv("PATH"))
		output, err := exec.Command("uname").Output()
		os.Setenv("PATH", in.Path)
		return []any{string(output), errors.Is(exec.Command("true").Run(), exec.ErrNotFound)}, err
	case "programs":
		return runPrograms()
	case "background":
		return nil, exec.Command("true").Start()
	case "random":
		return rand.Float64(), nil
	}
	return nil, fmt.Errorf("unknown job %s", in.Job)
}

func fetch(in job) (any, error) {
	client := &http.Client{Timeout: time.Duration(in.Timeout) * time.Millisecond}
	if in.Client == "transport" {
		client.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	}
	method := http.MethodGet
	if in.Text != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequest(method, in.URL, strings.NewReader(in.Text))
	if err != nil {
		return nil, err
	}
	request.Header.Set("X-Word", "sesame")
	reply, err := client.Do(request)
	if os.IsTimeout(err) {
		return "timed out", nil
	} else if err != nil {
		return nil, fmt.Errorf("not sent: %w", err)
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return []any{reply.StatusCode, reply.Header.Get("X-Reply"), string(body)}, err
}

func modeOf(path string) any {
	found, err := os.Stat(path)
	if err != nil {
		return err.Error()
	}
	return found.Mode().Perm()
}

func changeFiles(dir string) (any, error) {
	if err := errors.Join(os.Chdir(dir), os.Mkdir("private", 0o700)); err != nil {
		return nil, err
	}
	root, unopened := os.OpenRoot("private")
	draft, unmade := os.CreateTemp(".", "")
	if err := errors.Join(unopened, unmade); err != nil {
		return nil, err
	}
	_, twice := os.OpenFile("old", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	err := errors.Join(
		root.WriteFile("secret", []byte("x"), 0o400),
		os.WriteFile("old", []byte("new"), 0o600),
		os.WriteFile("tool", nil, 0o644), os.Symlink("tool", "link"),
		os.Chmod("link", 0o775), os.Chown("tool", 1, 4321),
		draft.Chmod(0o640), draft.Chown(-1, 4321), draft.Close(), os.Rename(draft.Name(), "swapped"),
		os.CopyFS("copy", os.DirFS("tree")),
	)
	return []any{modeOf("old"), os.IsExist(twice), os.IsNotExist(os.Chmod("absent", 0o600))}, err
}

func runPrograms() (any, error) {
	os.Setenv("WORD", "é")
	command := exec.Command("sh", "-c", `echo "$(cat) $WORD $PWD"; echo err >&2; exit 3`)
	command.Stdin, command.Dir = strings.NewReader("in"), "/"
	output, err := command.Output()
	var exited *exec.ExitError
	if !errors.As(err, &exited) {
		return nil, err
	}
	limit, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
	defer cancel()
	isStopped := errors.Is(exec.CommandContext(limit, "sleep", "600").Run(), context.DeadlineExceeded)
	isMissing := errors.Is(exec.Command("no-such-program").Run(), exec.ErrNotFound)
	shown := exec.Command("echo", "shown")
	shown.Stdout, shown.Stderr = os.Stdout, os.Stderr
	shell, err := exec.LookPath("sh")
	result := []any{exited.ExitCode(), string(output), string(exited.Stderr), isStopped, isMissing, strings.HasSuffix(shell, "/sh")}
	return result, errors.Join(err, shown.Run())
}

// Lets only the networks of a published list, such as a CDN's, reach an nginx site. The site's own
// config takes the file in by a pattern, which also matches once the file is gone:
//
//	include /etc/nginx/heat.d/shop.allow*;
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"
	"time"

	"heatshield/hook"
)

func init() { hook.Handle(apply) }
func main() {}

// The host has checked these against hook.toml, and filled in the defaults.
type inputs struct {
	Site    string         `json:"site"`
	URL     string         `json:"url"`
	Also    []netip.Prefix `json:"also"`
	Enforce bool           `json:"enforce"`
	Group   string         `json:"group"`
}

var (
	siteName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,99}$`)
	config   = template.Must(template.New("").Parse(`# Kept by Heat. Changes here are lost.
{{range .Networks}}allow {{.}};
{{end}}{{if .Enforce}}deny all;
{{end}}`))
)

func apply(d *hook.Deployment) (hook.Outputs, error) {
	in, err := hook.Inputs[inputs](d)
	if err != nil {
		return nil, err
	}
	if !siteName.MatchString(in.Site) {
		return nil, errors.New("the input `site` must be of a-z, 0-9, `.` and `-`")
	}
	file := filepath.Join(os.Getenv("HEAT_NGINX_DIR"), in.Site+".allow")
	if d.Action == "DELETE" {
		if err := os.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		return nil, hook.ControlUnit(hook.Reload, "nginx.service")
	}

	networks, err := fetch(in.URL)
	if err != nil {
		return nil, fmt.Errorf("failed to get the list: %w", err)
	}
	networks = append(networks, in.Also...)
	var content bytes.Buffer
	if err := config.Execute(&content, map[string]any{"Networks": networks, "Enforce": in.Enforce}); err != nil {
		return nil, err
	}
	if err := hook.WriteFileOwned(file, content.Bytes(), 0o640, hook.Owner{User: "root", Group: in.Group}); err != nil {
		return nil, err
	}
	return hook.Outputs{"file": file, "networks": len(networks)}, hook.ControlUnit(hook.Reload, "nginx.service")
}

// fetch parses each line, so that the list's publisher cannot write nginx's config.
func fetch(url string) ([]netip.Prefix, error) {
	reply, err := (&http.Client{Timeout: 30 * time.Second}).Get(url)
	if err != nil {
		// The outer error repeats the URL, which may be a signed one.
		return nil, errors.Unwrap(err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %s", reply.Status)
	}
	list, err := io.ReadAll(reply.Body)
	if err != nil {
		return nil, err
	}
	var networks []netip.Prefix
	for index, line := range strings.Split(strings.TrimPrefix(string(list), "\uFEFF"), "\n") {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		network, err := netip.ParsePrefix(line)
		if err != nil {
			return nil, fmt.Errorf("line %d is not a network such as 192.0.2.0/24", index+1)
		}
		networks = append(networks, network)
	}
	if len(networks) == 0 {
		return nil, errors.New("it is empty, which would shut everyone out")
	}
	return networks, nil
}

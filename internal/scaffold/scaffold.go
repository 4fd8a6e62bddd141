// Package scaffold drafts a crdsplit.yaml from the files that deploy charts today: helmfiles, Flux's HelmReleases,
// Argo CD's Applications and the Chart.yaml of umbrella charts. It uses no network.
//
// A use is one release or dependency in those files whose chart, repository and version are known. The uses of one
// chart become an entry of the draft. A gap is a release or a file that does not say enough; it is named, and never
// guessed at. Only names, addresses and versions are read, so no value or credential can reach the draft.
package scaffold

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"text/template"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/mirror"
)

// ErrDestination means that the destination is neither a registry nor a folder.
var ErrDestination = errors.New("the destination must be oci://HOST/PATH without a login, or a folder such as ./mirror")

// Options say what to read, and what the draft is for.
type Options struct {
	// Paths are files and folders. "-" stands for Stdin.
	Paths []string
	Stdin io.Reader
	// Destination is the mirror: oci://HOST/PATH, or a folder.
	Destination string
	// Dir is the folder that the draft will be saved in, where its relative paths start. Default: the current one.
	Dir string
	// HelmRepository returns the URL of one of the user's Helm repositories, or "". Default: there are none.
	HelmRepository func(name string) string
}

// Draft is the content of a crdsplit.yaml, and what had to be left out of it.
type Draft struct {
	Destination string `json:"destination"`
	// Entries are sorted by name.
	Entries []Entry `json:"charts"`
	Gaps    []Gap   `json:"unresolved"`
	// LoginHosts are the hosts for which the files had a login.
	LoginHosts []string `json:"loginHosts"`
}

// Origin is the place in the files where a release is declared.
type Origin struct {
	File string `json:"file"`
	// Line and Release are unset where the whole file is meant.
	Line    int    `json:"line,omitempty"`
	Release string `json:"release,omitempty"`
}

func (o Origin) String() string {
	place := o.File
	if o.Line > 0 {
		place += ":" + strconv.Itoa(o.Line)
	}
	if o.Release == "" {
		return place
	}
	return o.Release + " (" + place + ")"
}

// Gap is a release, or a file, that gave no entry.
type Gap struct {
	Origin
	// Reason says why, and what to do.
	Reason string `json:"reason"`
}

func (g Gap) String() string { return g.Origin.String() + ": " + g.Reason }

// New reads the files and drafts a mirror of their charts. The draft may have no entries.
func New(ctx context.Context, opts Options) (*Draft, error) {
	destination, err := opts.destination()
	if err != nil {
		return nil, err
	}
	s := newSurvey(opts)
	for _, path := range opts.Paths {
		if err := s.readPath(ctx, path); err != nil {
			return nil, err
		}
	}
	// A release and its source may be in any two files, so releases are resolved once all are read.
	s.resolveFlux()
	s.resolveHelmfiles(ctx)
	return s.draft(destination), nil
}

// destination returns the destination as the draft must spell it.
func (o Options) destination() (string, error) {
	isRegistry := strings.HasPrefix(o.Destination, oci.Scheme)
	if isRegistry && (packager.SplitOptions{Repository: o.Destination}).Check() != nil {
		return "", ErrDestination
	}
	if checkEntry(o.Destination, Entry{Name: "chart", Repo: "charts"}) != nil {
		return "", ErrDestination
	}
	if isRegistry {
		return strings.TrimRight(o.Destination, "/"), nil
	}
	path := strings.TrimPrefix(o.Destination, "file://")
	if filepath.IsAbs(path) {
		return path, nil
	}
	return o.relative(path), nil
}

// relative returns a path as seen from the draft's folder.
func (o Options) relative(path string) string {
	dir, dirErr := filepath.Abs(o.Dir)
	absolute, pathErr := filepath.Abs(path)
	relative, err := filepath.Rel(dir, absolute)
	if errors.Join(dirErr, pathErr, err) != nil {
		return absolute
	}
	if relative != "." && filepath.IsLocal(relative) {
		return "./" + filepath.ToSlash(relative)
	}
	return filepath.ToSlash(relative)
}

// checkEntry asks the mirror's own parser whether it would take an entry.
func checkEntry(destination string, entry Entry) error {
	_, err := (&Draft{Destination: destination, Entries: []Entry{entry}}).YAML()
	return err
}

//go:embed crdsplit.yaml.tmpl
var configText string

var configTemplate = template.Must(template.New("crdsplit.yaml").
	Funcs(template.FuncMap{"scalar": scalar, "comment": comment, "variable": variable}).
	Parse(configText))

// YAML returns the text of the file, once the mirror's parser has accepted it.
func (d *Draft) YAML() ([]byte, error) {
	var text bytes.Buffer
	if err := configTemplate.Execute(&text, d); err != nil {
		return nil, err
	}
	if _, err := mirror.ParseConfig("crdsplit.yaml", text.Bytes()); err != nil {
		return nil, err
	}
	return text.Bytes(), nil
}

// plainScalar matches the names, addresses and paths that YAML reads as they are written.
var plainScalar = regexp.MustCompile(`^([a-z]|\.*/)[\w./:+@~-]*[\w/]$`)

func scalar(text string) string {
	if plainScalar.MatchString(text) && text != "null" {
		return text
	}
	return strconv.Quote(text)
}

// notInVariable matches what the name of an environment variable cannot hold.
var notInVariable = regexp.MustCompile(`\W+`)

// variable starts the names of a host's variables. Each host has its own, so that none gets another's password.
func variable(host string) string {
	return "LOGIN_" + strings.ToUpper(notInVariable.ReplaceAllString(host, "_"))
}

// comment keeps text on its line, so that a file's or a release's name cannot add keys to the draft.
func comment(value fmt.Stringer) string {
	return strings.Map(func(r rune) rune {
		if !strconv.IsPrint(r) {
			return ' '
		}
		return r
	}, value.String())
}

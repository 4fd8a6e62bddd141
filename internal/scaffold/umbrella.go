package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/crdsplit/crdsplit/internal/versions"
)

// dependency is an item of a Chart.yaml, or of a lock file of Helm or helmfile.
type dependency struct{ Name, Version, Repository word }

// readUmbrella reads a Chart.yaml, or the requirements.yaml of an older chart.
func (s *survey) readUmbrella(ctx context.Context, file string, document *yaml.Node) bool {
	apiVersion := field(document, "apiVersion").Value
	isChart := (apiVersion == "v1" || apiVersion == "v2") && field(document, "name").Value != ""
	lockName := "Chart.lock"
	switch requirements := beside(file, "requirements.yaml"); {
	case filepath.Base(file) == "requirements.yaml":
		lockName = "requirements.lock"
	case !isChart && filepath.Base(file) != "Chart.yaml":
		return false
	case file != stdinName && isFile(requirements):
		s.readFound(ctx, requirements)
		return true
	}

	dependencies := field(document, "dependencies").Content
	if len(dependencies) == 0 {
		return false
	}
	pins := s.readPins(file, lockName)
	for _, node := range dependencies {
		origin := Origin{File: file, Line: node.Line}
		var declared dependency
		err := decode(node, &declared)
		if err == nil {
			origin.Release = string(declared.Name)
			err = s.addDependency(ctx, origin, declared, pins)
		}
		if err != nil {
			s.leaveOut(origin, err)
		}
	}
	return true
}

func (s *survey) addDependency(ctx context.Context, origin Origin, declared dependency, pins []dependency) error {
	repository := string(declared.Repository)
	if repository == "" {
		return errors.New("it names no repository, so it is a part of its umbrella chart")
	}
	if path, ok := strings.CutPrefix(repository, "file://"); ok {
		return s.addLocal(ctx, origin, beside(origin.File, path))
	}

	pin := pinOf(pins, declared)
	ref := reference{chart: declared.Name, repo: declared.Repository, wanted: declared.Version}
	ref.running = cmp.Or(pin.Version, vendoredVersion(origin.File, declared))
	if strings.HasPrefix(repository, "@") || strings.HasPrefix(repository, "alias:") {
		name := strings.TrimPrefix(strings.TrimPrefix(repository, "@"), "alias:")
		ref.repo = cmp.Or(pin.Repository, word(s.opts.HelmRepository(name)))
		if ref.repo == "" {
			return unknownRepository(name)
		}
	}
	return s.add(origin, ref)
}

func unknownRepository(name string) error {
	return fmt.Errorf("nothing gives the URL of its repository %q; run `helm repo add %[1]s URL`", name)
}

// readPins returns the items of the lock file beside a file, if there is one.
func (s *survey) readPins(file, lockName string) []dependency {
	if file == stdinName {
		return nil
	}
	path := beside(file, lockName)
	var lock struct{ Dependencies []dependency }
	documents, err := parseFile(path)
	if err == nil && len(documents) > 0 {
		err = decode(documents[0], &lock)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.leaveOut(Origin{File: path}, err)
	}
	return lock.Dependencies
}

// pinOf returns the item of a lock that fits a dependency, or an empty one.
func pinOf(pins []dependency, declared dependency) dependency {
	for _, pin := range pins {
		if pin.Name == declared.Name && versions.Admits(string(declared.Version), string(pin.Version)) {
			return pin
		}
	}
	return dependency{}
}

// vendoredVersion returns the version of the archive that Helm has put in charts/ for a dependency, if any.
func vendoredVersion(chartFile string, declared dependency) word {
	if chartFile == stdinName {
		return ""
	}
	// Most charts have no such folder.
	archives, _ := os.ReadDir(beside(chartFile, "charts"))
	for _, archive := range archives {
		version, ok := strings.CutPrefix(strings.TrimSuffix(archive.Name(), ".tgz"), string(declared.Name)+"-")
		if ok && exactVersion(word(version)) != nil && versions.Admits(string(declared.Version), version) {
			return word(version)
		}
	}
	return ""
}

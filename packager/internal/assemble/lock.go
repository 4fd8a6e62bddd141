package assemble

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"helm.sh/helm/v3/pkg/chart"
	"sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/internal/versions"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// lockFile is a chart's Chart.lock, or the requirements.lock of an older chart.
type lockFile struct {
	name string
	// data is nil if the folder has no lock file.
	data    []byte
	content chart.Lock
}

// readLock reads the lock from the folder and not from the archive, because it also binds if .helmignore lists it.
func readLock(dir, apiVersion string) (lockFile, error) {
	names := []string{"Chart.lock", "requirements.lock"}
	if apiVersion == chart.APIVersionV1 {
		slices.Reverse(names)
	}
	for _, name := range names {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return lockFile{}, err
		}
		lock := lockFile{name: name, data: data}
		if err := yaml.Unmarshal(data, &lock.content); err != nil {
			return lockFile{}, fmt.Errorf("%w: %s: %w; correct or delete that file", chartfile.ErrInvalid, name, err)
		}
		return lock, nil
	}
	return lockFile{name: names[0], content: chart.Lock{Generated: chartfile.Epoch}}, nil
}

// pinOf returns what to fetch for the dependency at a position in the list: its pin, or without a lock file the
// dependency itself.
func (l lockFile) pinOf(position int, declared *chart.Dependency) (*chart.Dependency, error) {
	if l.data == nil {
		return declared, nil
	}
	// A chart may be declared twice at different versions, so the pin in the same position comes first.
	pins := l.content.Dependencies
	if position < len(pins) {
		pins = slices.Concat(pins[position:position+1], pins)
	}
	for _, pin := range pins {
		if pin != nil && satisfies(pin, declared) {
			return pin, nil
		}
	}
	return nil, fmt.Errorf("%w: %s pins no version in %q from the declared repository; "+
		"run `helm dependency update`, or delete the file to take the newest versions",
		ErrStaleLock, l.name, declared.Version)
}

func satisfies(pin, declared *chart.Dependency) bool {
	sameURL := strings.TrimRight(pin.Repository, "/") == strings.TrimRight(declared.Repository, "/")
	// The lock has the URL that a repository's name stood for.
	sameRepository := sameURL || isRepositoryName(declared.Repository) && pin.Repository != ""
	return pin.Name == declared.Name && sameRepository && versions.Admits(declared.Version, pin.Version)
}

// updated returns the lock file that pins the choices. One that already does keeps its bytes.
func (l lockFile) updated(declared []*chart.Dependency, choices []resolved) ([]byte, error) {
	var hashed, pins []*chart.Dependency
	for i, choice := range choices {
		// Helm replaces a repository's name with its URL before it takes the digest.
		dependency := *declared[i]
		if isRepositoryName(dependency.Repository) {
			dependency.Repository = choice.pin.Repository
		}
		hashed = append(hashed, &dependency)
		pins = append(pins, choice.pin)
	}
	text, err := json.Marshal([2][]*chart.Dependency{hashed, pins})
	if err != nil {
		return nil, err
	}
	sum := digest.FromBytes(text).String()
	if sum == l.content.Digest {
		return l.data, nil
	}
	return yaml.Marshal(chart.Lock{Generated: l.content.Generated, Digest: sum, Dependencies: pins})
}

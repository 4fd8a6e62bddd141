// Package pair fetches from a mirror the parent and the companion of a release's chart.
package pair

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/crdsplit/crdsplit/cluster/release"
	"github.com/crdsplit/crdsplit/internal/format"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/source"
)

// ErrMissing means that the mirror lacks a version of a chart, or holds it unsplit.
var ErrMissing = errors.New("the mirror lacks")

// Parent is a split chart as a mirror holds it.
type Parent struct {
	*source.Download
	// Companion is the name of the companion chart, and the key of its values in the parent's.
	Companion string
	// HasExclude is set if the companion has the values exclude and overwrite, which chart format 1 lacks.
	HasExclude bool
}

// Fetch returns the parent of one version of a chart.
func Fetch(ctx context.Context, charts *source.Client, mirror, name, version string) (*Parent, error) {
	download, err := fetch(ctx, charts, mirror, name, version)
	if withoutBuild, _, ok := strings.Cut(version, "+"); ok && errors.Is(err, ErrMissing) && isFromFlux(version) {
		download, err = fetch(ctx, charts, mirror, name, withoutBuild)
	}
	if err != nil {
		return nil, err
	}
	loaded, err := loader.LoadArchive(bytes.NewReader(download.Data))
	if err != nil {
		return nil, fmt.Errorf("%s %s in the mirror: %w", name, version, err)
	}
	for _, subchart := range loaded.Dependencies() {
		metadata := release.ChartMetadata{Annotations: subchart.Metadata.Annotations}
		if metadata.CompanionOf() != name {
			continue
		}
		hasExclude := metadata.Annotations[format.VersionAnnotation] != "1"
		return &Parent{Download: download, Companion: subchart.Name(), HasExclude: hasExclude}, nil
	}
	return nil, fmt.Errorf("%w a split of %s %s", ErrMissing, name, version)
}

// IsNeedless reports whether err only says that a mirror lacks the chart of a release without known CRDs.
// Such a chart is looked for because its subcharts may have some. Many registries answer for a repository
// that does not exist with a denial.
func IsNeedless(r *release.Release, err error) bool {
	_, isDenied := errors.AsType[*oci.DeniedError](err)
	return len(r.CRDs) == 0 && (isDenied || errors.Is(err, ErrMissing))
}

// isFromFlux reports whether a version ends as Flux makes it end: with a plus and the start of a digest.
func isFromFlux(version string) bool {
	const digestLength = 12
	_, build, _ := strings.Cut(version, "+")
	return len(build) == digestLength && strings.Trim(build, "0123456789abcdef") == ""
}

// FetchCompanion returns the archive of the parent's companion, from the same mirror.
func (p *Parent) FetchCompanion(ctx context.Context, charts *source.Client, mirror string) ([]byte, error) {
	download, err := fetch(ctx, charts, mirror, p.Companion, p.Version)
	if err != nil {
		return nil, err
	}
	return download.Data, nil
}

func fetch(ctx context.Context, charts *source.Client, mirror, name, version string) (*source.Download, error) {
	download, err := charts.Load(ctx, source.Ref{Repo: mirror, Chart: name, Version: version})
	if errors.Is(err, source.ErrNotFound) {
		return nil, fmt.Errorf("%w %s %s", ErrMissing, name, version)
	}
	return download, err
}

// FolderCRDs returns the CRDs that Helm installs from the crds/ folders of the parent and of those
// subcharts that values turn on.
func (p *Parent) FolderCRDs(values map[string]any) ([]release.CRD, error) {
	// Helm drops the subcharts that are off from the chart that it is given, so this needs a new one.
	loaded, err := loader.LoadArchive(bytes.NewReader(p.Data))
	if err != nil {
		return nil, err
	}
	if err := chartutil.ProcessDependenciesWithMerge(loaded, values); err != nil {
		return nil, err
	}
	return crdsInFiles(loaded.CRDObjects())
}

func crdsInFiles(files []chart.CRD) ([]release.CRD, error) {
	var crds []release.CRD
	for _, file := range files {
		found, err := release.CRDsIn(string(file.File.Data), release.InFolder)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Filename, err)
		}
		crds = append(crds, found...)
	}
	return crds, nil
}

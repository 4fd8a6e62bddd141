package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/crdsplit/crdsplit/packager"
	"github.com/crdsplit/crdsplit/packager/compat"
	"github.com/crdsplit/crdsplit/packager/source"
)

// standardInput is the argument that stands for it.
const standardInput = "-"

// crdReader reads the CRDs that an argument names, for every command that needs nothing else of a chart.
type crdReader struct {
	stdin  io.Reader
	client *source.Client
	opts   packager.SplitOptions
}

// titledCRDs are the CRDs of a chart, or plain ones, with what a report calls them.
type titledCRDs struct {
	title string
	crds  compat.Set
	// chart is zero for plain CRDs.
	chart source.Listing
}

func newCRDReader(app *app, split *splitFlags, connection *connectionFlags, refs ...source.Ref) (*crdReader, error) {
	opts, err := split.options()
	if err != nil {
		return nil, err
	}
	client, err := connection.client(app, refs...)
	if err != nil {
		return nil, err
	}
	return &crdReader{stdin: app.stdin, client: client, opts: opts}, nil
}

// useValues lets values shape the CRDs as they would in a release: those that flags gave, over
// those that a release has.
func (r *crdReader) useValues(ofRelease packager.Values) {
	r.opts.Values = chartutil.MergeTables(r.opts.Values, ofRelease)
	r.opts.CRDValues = chartutil.MergeTables(r.opts.CRDValues, r.opts.Values)
}

func (r *crdReader) read(ctx context.Context, ref source.Ref) (titledCRDs, error) {
	switch {
	case ref.Chart == standardInput:
		const title = "standard input"
		crds, err := compat.Read(title, r.stdin)
		return titledCRDs{title: title, crds: crds}, err
	case isPlainCRDs(ref):
		crds, err := compat.ReadPath(ref.Chart)
		return titledCRDs{title: ref.Chart, crds: crds}, err
	}
	archive, err := r.client.Load(ctx, ref)
	if err != nil {
		return titledCRDs{}, err
	}
	return r.readArchive(ctx, archive)
}

func (r *crdReader) readArchive(ctx context.Context, archive *source.Download) (titledCRDs, error) {
	title := archive.Name + " " + archive.Version
	crds, err := packager.CRDs(ctx, archive.Data, r.opts)
	if err != nil {
		return titledCRDs{}, fmt.Errorf("%s: %w", title, err)
	}
	return titledCRDs{title: title, crds: packager.Documents(crds), chart: archive.Listing}, nil
}

// isPlainCRDs reports whether a reference is a manifest, a pipe, or a folder that is not a chart.
func isPlainCRDs(ref source.Ref) bool {
	info, err := os.Stat(ref.Chart)
	if err != nil || ref.Repo != "" {
		return false
	}
	if !info.IsDir() {
		return compat.IsManifest(ref.Chart) || info.Mode()&os.ModeNamedPipe != 0
	}
	_, err = os.Stat(filepath.Join(ref.Chart, "Chart.yaml"))
	return os.IsNotExist(err)
}

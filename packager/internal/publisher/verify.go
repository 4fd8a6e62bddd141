package publisher

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/splitter"
	"github.com/crdsplit/crdsplit/packager/source"
)

// VerifyPublished fetches two charts and verifies the second as a split of the first. Upstream is taken
// at the split's version, and the companion beside a parent must equal the copy inside it.
func VerifyPublished(
	ctx context.Context, sources *source.Client, upstreamRef, splitRef source.Ref,
	folder FolderOptions, opts splitter.VerifyOptions,
) (*splitter.Verification, error) {
	if err := (Options{Chart: upstreamRef, Folder: folder}).Check(); err != nil {
		return nil, err
	}
	split, err := sources.Load(ctx, splitRef)
	if err != nil {
		return nil, err
	}
	if hasManyVersions(upstreamRef) {
		upstreamRef.Version = split.Version
	}
	upstream, err := loadUpstream(ctx, &Pipeline{Sources: sources}, Options{Chart: upstreamRef, Folder: folder})
	if err != nil {
		return nil, err
	}
	opts.Companion = func(ctx context.Context, name, version string) ([]byte, error) {
		companion, err := sources.Load(ctx, beside(splitRef, split.Listing, name, version))
		switch {
		case err == nil:
			return companion.Data, nil
		case !errors.Is(err, source.ErrNotFound):
			return nil, err
		case split.Manifest != "":
			return nil, fmt.Errorf("%w: the parent is published without its companion: %w", splitter.ErrProof, err)
		}
		// Outside a registry a parent often travels alone, since it needs only the copy inside it.
		return nil, nil
	}
	return splitter.Verify(ctx, upstream.Data, split.Data, opts)
}

// hasManyVersions tells whether a reference leaves the version open, as one to a folder or an archive does not.
func hasManyVersions(ref source.Ref) bool {
	_, err := os.Stat(ref.Chart)
	return err != nil && !strings.HasSuffix(ref.Chart, ".tgz")
}

// beside returns the reference to another chart in the folder or the repository of a chart.
func beside(ref source.Ref, chart source.Listing, name, version string) source.Ref {
	archive := name + "-" + version + ".tgz"
	if chart.Path != "" {
		return source.Ref{Chart: filepath.Join(filepath.Dir(chart.Path), archive), Version: version}
	}
	place := ref.Chart[:strings.LastIndex(ref.Chart, "/")+1]
	if strings.HasPrefix(place, "http://") || strings.HasPrefix(place, "https://") {
		return source.Ref{Chart: place + archive, Version: version}
	}
	return source.Ref{Chart: place + name, Repo: ref.Repo, Version: version}
}
